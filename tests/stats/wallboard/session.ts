// Scenarios of signing in and out, browser storage and connectivity.

import assert from "node:assert/strict";

import type { Scenario, WallboardPage } from "./wallboard-page.ts";

async function assertSignedOut({ page }: WallboardPage): Promise<void> {
  await page.locator("#sign-in").waitFor();
  assert.equal(await page.isChecked("#remember"), false);
  assert.deepEqual([await page.inputValue("#key"), await page.inputValue("#search")], ["", ""]);
  assert.doesNotMatch((await page.textContent("#board")) ?? "", /Skill 1/);
}

const getStoredKey = ({ page }: WallboardPage): Promise<string | null> =>
  page.evaluate(() => localStorage.getItem("switchboard-key"));

export const sessionScenarios: Record<string, Scenario> = {
  async signOut({ openBoard, apiKey }) {
    const [sessionTab, unloadedTab, mainTab] = [
      await openBoard(),
      await openBoard(),
      await openBoard(),
    ];
    await sessionTab.signIn(apiKey);
    await sessionTab.page.reload();
    await sessionTab.waitForText("#queues", "Skill 1");
    assert.equal(await getStoredKey(sessionTab), null);
    await unloadedTab.signIn(apiKey);
    await unloadedTab.page.goto("about:blank");
    await mainTab.signIn(apiKey, { isPersistent: true });
    const rememberedTab = await openBoard();
    await rememberedTab.waitForText("#queues", "Skill 1");
    await mainTab.page.fill("#search", "Skill 1");

    await mainTab.page.click("#sign-out");
    await unloadedTab.page.goBack();
    for (const tab of [mainTab, sessionTab, rememberedTab, unloadedTab]) await assertSignedOut(tab);
    await sessionTab.page.reload();
    await assertSignedOut(sessionTab);

    await mainTab.signIn(apiKey);
    await mainTab.page.reload();
    await mainTab.waitForText("#queues", "Skill 2");
    assert.equal(await getStoredKey(mainTab), null);
  },

  async revokedKey({ openBoard, apiKey, callSandbox }) {
    const [oldTab, mistypedTab, newTab] = [await openBoard(), await openBoard(), await openBoard()];
    await oldTab.signIn(await callSandbox("create-key"), { isPersistent: true });
    await newTab.signIn(apiKey, { isPersistent: true });
    await mistypedTab.submitKey("mistyped", { isPersistent: true });
    await mistypedTab.waitForText("#sign-in-error", "Not signed in");
    assert.equal(await getStoredKey(newTab), apiKey);

    const retryRequest = oldTab.page.waitForRequest(
      (request) => request.headers()["x-api-key"] === apiKey,
    );
    await callSandbox("revoke-key");
    await retryRequest;
    await oldTab.waitForText("#queues", "Skill 1");
    assert.equal(await getStoredKey(newTab), apiKey);

    await oldTab.page.click("#sign-out");
    await oldTab.signIn(await callSandbox("create-key"), { isPersistent: true });
    await callSandbox("revoke-key");
    await oldTab.waitForText("#sign-in-error", "Not signed in");
    await assertSignedOut(oldTab);
    assert.equal(await getStoredKey(oldTab), null);
  },

  async blockedStorage({ context, openBoard, apiKey }) {
    await context.addInitScript(() => {
      for (const name of ["localStorage", "sessionStorage"]) {
        Object.defineProperty(window, name, {
          get() {
            throw new DOMException("Access is denied for this document.", "SecurityError");
          },
        });
      }
    });
    const tabs = [await openBoard(), await openBoard()];
    for (const tab of tabs) {
      await tab.signIn(apiKey, { isPersistent: true });
      await tab.waitForText("#queues", "Skill 1");
    }
    await tabs[0].page.click("#sign-out");
    for (const tab of tabs) await assertSignedOut(tab);
  },

  async trailingSlash({ openBoard, apiKey }) {
    const board = await openBoard("/wallboard/");
    await board.signIn(apiKey);
    await board.waitForText("#queues", "Skill 1");
  },

  async lostConnection({ context, openBoard, apiKey }) {
    const board = await openBoard();
    await board.signIn(apiKey);
    await context.setOffline(true);
    await board.waitForText("#notices", "Not updating");
    await board.waitForText("#status", "Not live");
    await context.setOffline(false);
    await board.waitForText("#status", "● Live");
    const liveColor = await board.getColor("#status");

    // Requests stall. The status is read in the task that dispatches the event, before any timer.
    await context.route("**/api/v1/**", () => {});
    const status = await board.page.evaluate(() => {
      const getRealTime = Date.now;
      Date.now = () => getRealTime() + 2 * 3_600_000;
      document.dispatchEvent(new Event("visibilitychange"));
      return document.getElementById("status")?.textContent;
    });
    assert.equal(status, "✕ Not live, updated 2 h ago");
    assert.notEqual(await board.getColor("#status"), liveColor);
    assert.equal(await board.page.locator("#snapshot.stale, #jobs.stale").count(), 2);
    await board.assertLayoutFits();
  },
};
