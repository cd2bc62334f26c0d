// One rate-limit decision per invocation, by rate-limiter-flexible on DynamoDB.
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { RateLimiterDynamo, RateLimiterRes } from "rate-limiter-flexible";

import { serveInvocations } from "./runtime.ts";

const points = Number(process.env.ALLOWED_PER_SECOND);
const limiter = new RateLimiterDynamo({
  storeClient: new DynamoDB(),
  tableName: "flexible",
  tableCreated: true,
  ttlSet: true,
  points,
  duration: 1,
  // The library's documented overload protection: rejects from memory once `points` are consumed.
  inMemoryBlockOnConsumed: process.env.BLOCK_IN_MEMORY === "true" ? points + 1 : 0,
});

async function handler(event: { bucket: string }): Promise<boolean> {
  try {
    await limiter.consume(event.bucket);
    return true;
  } catch (rejection) {
    if (rejection instanceof RateLimiterRes) return false;
    throw rejection;
  }
}

void serveInvocations(handler);
