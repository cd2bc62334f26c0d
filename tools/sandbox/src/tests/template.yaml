Parameters:
  Greeting: { Type: String, Default: "" }
Conditions:
  HasGreeting: !Not [!Equals [!Ref Greeting, ""]]
Globals:
  Function:
    Timeout: 20
    Environment:
      Variables:
        SWITCHBOARD_STACK: !Ref AWS::StackName
        AWS_ENDPOINT_URL: not a URL
        SSL_CERT_FILE: /opt/private.pem
        WORK: !Ref Work
        DEAD: !Ref Dead
        GREETING: !If [HasGreeting, !Sub "${Greeting} ${Work.QueueName}", !Ref AWS::NoValue]
Resources:
  State:
    Type: AWS::DynamoDB::Table
    Properties:
      TableName: !Sub ${AWS::StackName}-state
      AttributeDefinitions: [{ AttributeName: pk, AttributeType: S }, { AttributeName: kind, AttributeType: S }]
      KeySchema: [{ AttributeName: pk, KeyType: HASH }]
      GlobalSecondaryIndexes:
        - IndexName: kinds
          KeySchema: [{ AttributeName: kind, KeyType: HASH }]
          Projection: { ProjectionType: ALL }
      TimeToLiveSpecification: { AttributeName: ttl, Enabled: true }
      StreamSpecification: { StreamViewType: NEW_IMAGE }
  Work:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 3600
      RedrivePolicy: { deadLetterTargetArn: !GetAtt Dead.Arn, maxReceiveCount: 3 }
  Dead:
    Type: AWS::SQS::Queue
  ExampleSecret:
    Type: AWS::SecretsManager::Secret
    Properties:
      Name: !Sub ${AWS::StackName}/example
      SecretString: example-value
  Stub:
    Type: AWS::Serverless::Function
    Metadata: { BuildProperties: { Binary: stub } }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-stub
      Events:
        Echo:
          Type: HttpApi
          Properties: { Method: POST, Path: "/echo/{name}" }
        Work:
          Type: SQS
          Properties: { Queue: !GetAtt Work.Arn, FunctionResponseTypes: [ReportBatchItemFailures] }
        Changes:
          Type: DynamoDB
          Properties:
            Stream: !GetAtt State.StreamArn
            MaximumRetryAttempts: 2
            FunctionResponseTypes: [ReportBatchItemFailures]
            FilterCriteria:
              Filters: [{ Pattern: '{"dynamodb": {"Keys": {"pk": {"S": [{"prefix": "seen"}]}}}}' }]
        Tick:
          Type: ScheduleV2
          Properties:
            ScheduleExpression: rate(1 minute)
            Input: '{"time": "<aws.scheduler.scheduled-time>"}'
