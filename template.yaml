AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Bullhook, a job queue and webhook sender. docs/aws.md is its manual.

Parameters:
  RedisUrl:
    Type: String
    Default: ""
    NoEcho: true
    Description: Your own Redis. Leave it empty to create a Valkey cluster, with its network and a NAT gateway.
  SubnetIds:
    Type: CommaDelimitedList
    Default: ""
    Description: If your Redis is private, subnets that reach both it and the internet.
  SecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    Description: Security groups for the functions in those subnets.
  CacheNodeType:
    Type: String
    Default: cache.t4g.micro
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  MemorySize:
    Type: Number
    Default: 256
    MinValue: 128
  DrainSchedule:
    Type: String
    Default: rate(1 minute)
  DrainSilentMinutes:
    Type: Number
    Default: 5
    Description: Alert when no drain has run for this long. Keep it above the schedule's interval.
  MaxShifts:
    Type: Number
    Default: 4
    MinValue: 1
    Description: How far a backlog may scale out.
  LogRetentionDays:
    Type: Number
    Default: 14
  AlertEmail:
    Type: String
    Default: ""
  RetrySchedule:
    Type: String
    Default: 30s,2m,10m
  AllowNetworks:
    Type: String
    Default: ""
  HttpProcessors:
    Type: String
    Default: ""
  BullmqQueues:
    Type: String
    Default: ""
  RestoreSnapshot:
    Type: String
    Default: ""
    Description: After an accidental deletion, the cluster's final snapshot.
  RestoreEncryptionKey:
    Type: String
    Default: ""
    Description: After an accidental deletion, the ARN of the encryption key's secret.

Conditions:
  CreatesRedis: !Equals [!Ref RedisUrl, ""]
  BringsRedis: !Not [!Condition CreatesRedis]
  BringsNetwork: !Not [!Equals [!Join ["", !Ref SubnetIds], ""]]
  CreatesEncryptionKey: !Equals [!Ref RestoreEncryptionKey, ""]
  RestoresSnapshot: !Not [!Equals [!Ref RestoreSnapshot, ""]]
  HasAlertEmail: !Not [!Equals [!Ref AlertEmail, ""]]

Globals:
  Function:
    CodeUri: .
    Handler: bootstrap
    Runtime: provided.al2023
    Architectures: [!Ref Architecture]
    MemorySize: !Ref MemorySize
    Timeout: 120
    VpcConfig:
      SubnetIds: !If [CreatesRedis, [!Ref PrivateSubnetA, !Ref PrivateSubnetB], !If [BringsNetwork, !Ref SubnetIds, []]]
      SecurityGroupIds: !If [CreatesRedis, [!Ref FunctionGroup], !If [BringsNetwork, !Ref SecurityGroupIds, []]]
    Environment:
      # Any other setting in docs/settings.md goes here too.
      Variables:
        BULLHOOK_NAMESPACE: !Ref AWS::StackName
        BULLHOOK_SHIFT: 120s
        BULLHOOK_MAX_SHIFTS: !Ref MaxShifts
        BULLHOOK_SQS_URL: !Ref Queue
        BULLHOOK_SQS_DEAD_URL: !Ref DeadQueue
        BULLHOOK_RETRY_SCHEDULE: !Ref RetrySchedule
        BULLHOOK_ALLOW_NETWORKS: !Ref AllowNetworks
        BULLHOOK_HTTP_PROCESSORS: !Ref HttpProcessors
        BULLHOOK_BULLMQ_QUEUES: !Ref BullmqQueues
        BULLHOOK_API_KEY_SECRET: !Ref ApiKey
        BULLHOOK_ENCRYPTION_KEY_SECRET: !If [CreatesEncryptionKey, !Ref EncryptionKey, !Ref RestoreEncryptionKey]
        REDIS_URL: !If [CreatesRedis, !Sub "rediss://${Cache.PrimaryEndPoint.Address}:${Cache.PrimaryEndPoint.Port}", ""]
        REDIS_PASSWORD_SECRET: !If [CreatesRedis, !Ref CachePassword, ""]
        REDIS_URL_SECRET: !If [BringsRedis, !Ref RedisUrlSecret, ""]

Resources:
  # Functions

  Api:
    Type: AWS::Serverless::HttpApi

  EnqueueFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bullhook-enqueue}}
    Properties:
      Timeout: 29
      LoggingConfig: {LogGroup: !Ref Logs}
      Environment:
        Variables:
          BULLHOOK_SEND_KEY_SECRET: !Ref SendKey
      Events:
        Everything: {Type: HttpApi, Properties: {ApiId: !Ref Api}}
      Policies:
        - !Ref ReadSharedSecrets
        - Statement:
            - {Effect: Allow, Action: [secretsmanager:GetSecretValue], Resource: !Ref SendKey}
            - {Effect: Allow, Action: [sqs:SendMessage, sqs:GetQueueAttributes], Resource: !GetAtt Queue.Arn}
            - {Effect: Allow, Action: [sqs:GetQueueAttributes], Resource: !GetAtt DeadQueue.Arn}

  DrainFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bullhook-drain}}
    Properties:
      LoggingConfig: {LogGroup: !Ref Logs}
      # The next tick is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        Tick:
          Type: ScheduleV2
          Properties: {ScheduleExpression: !Ref DrainSchedule, RetryPolicy: {MaximumRetryAttempts: 0}}
      Policies:
        - !Ref ReadSharedSecrets
        - Statement:
            - {Effect: Allow, Action: [sqs:SendMessage], Resource: !GetAtt Queue.Arn}

  DeliverFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bullhook-deliver}}
    Properties:
      LoggingConfig: {LogGroup: !Ref Logs}
      # A shift sets the timer for the next, on the queue that invoked it.
      RecursiveLoop: Allow
      Policies:
        - !Ref ReadSharedSecrets
        - Statement:
            - Effect: Allow
              Action: [sqs:SendMessage, sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
              Resource: !GetAtt Queue.Arn
            - {Effect: Allow, Action: [sqs:SendMessage], Resource: !GetAtt DeadQueue.Arn}

  ReplayFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: rust-cargolambda, BuildProperties: {Binary: bullhook-replay}}
    Properties:
      LoggingConfig: {LogGroup: !Ref Logs}
      Policies:
        - !Ref ReadSharedSecrets
        - Statement:
            - {Effect: Allow, Action: [sqs:SendMessage], Resource: !GetAtt Queue.Arn}
            - Effect: Allow
              Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility]
              Resource: !GetAtt DeadQueue.Arn

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # The broker

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600
      VisibilityTimeout: 720
      # The most that SQS allows. Deliver spaces its tries so that they last over a day.
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadQueue.Arn, maxReceiveCount: 1000}

  DeadQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # SAM's own SQS event would let the function read every queue in the account.
  DeliverTrigger:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      EventSourceArn: !GetAtt Queue.Arn
      FunctionName: !Ref DeliverFunction
      BatchSize: 10
      MaximumBatchingWindowInSeconds: 0
      FunctionResponseTypes: [ReportBatchItemFailures]

  # Keys

  ApiKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  SendKey:
    Type: AWS::SecretsManager::Secret
    Properties:
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  EncryptionKey:
    Type: AWS::SecretsManager::Secret
    Condition: CreatesEncryptionKey
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub Encrypts the data of ${AWS::StackName}, which is lost without it.
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  CachePassword:
    Type: AWS::SecretsManager::Secret
    Condition: CreatesRedis
    Properties:
      GenerateSecretString: {PasswordLength: 48, ExcludePunctuation: true}

  RedisUrlSecret:
    Type: AWS::SecretsManager::Secret
    Condition: BringsRedis
    Properties:
      SecretString: !Ref RedisUrl

  ReadSharedSecrets:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [secretsmanager:GetSecretValue]
            Resource:
              - !Ref ApiKey
              - !If [CreatesEncryptionKey, !Ref EncryptionKey, !Ref RestoreEncryptionKey]
              - !If [CreatesRedis, !Ref CachePassword, !Ref RedisUrlSecret]

  # Redis, unless you bring your own

  Cache:
    Type: AWS::ElastiCache::ReplicationGroup
    Condition: CreatesRedis
    # The functions wait for the cluster, and cannot start without a way out to Secrets Manager.
    DependsOn: [PrivateRoute, PublicRoute, PrivateRoutingA, PrivateRoutingB, PublicRouting]
    DeletionPolicy: Snapshot
    UpdateReplacePolicy: Snapshot
    Properties:
      ReplicationGroupDescription: !Ref AWS::StackName
      Engine: valkey
      EngineVersion: "8.2"
      CacheNodeType: !Ref CacheNodeType
      NumCacheClusters: 2
      AutomaticFailoverEnabled: true
      MultiAZEnabled: true
      TransitEncryptionEnabled: true
      AtRestEncryptionEnabled: true
      AuthToken: !Sub "{{resolve:secretsmanager:${CachePassword}}}"
      CacheParameterGroupName: !Ref CacheParameters
      CacheSubnetGroupName: !Ref CacheSubnets
      SecurityGroupIds: [!Ref CacheGroup]
      SnapshotRetentionLimit: 3
      SnapshotName: !If [RestoresSnapshot, !Ref RestoreSnapshot, !Ref AWS::NoValue]

  CacheParameters:
    Type: AWS::ElastiCache::ParameterGroup
    Condition: CreatesRedis
    Properties:
      Description: Pending work must never be evicted.
      CacheParameterGroupFamily: valkey8
      Properties: {maxmemory-policy: noeviction}

  CacheSubnets:
    Type: AWS::ElastiCache::SubnetGroup
    Condition: CreatesRedis
    Properties:
      Description: !Ref AWS::StackName
      SubnetIds: [!Ref PrivateSubnetA, !Ref PrivateSubnetB]

  CacheGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: CreatesRedis
    Properties:
      GroupDescription: Redis, from the functions alone
      VpcId: !Ref Vpc
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 6379, ToPort: 6379, SourceSecurityGroupId: !Ref FunctionGroup}

  FunctionGroup:
    Type: AWS::EC2::SecurityGroup
    Condition: CreatesRedis
    Properties: {GroupDescription: The functions, VpcId: !Ref Vpc}

  # Its network: two private subnets, and one way out with a fixed address

  Vpc:
    Type: AWS::EC2::VPC
    Condition: CreatesRedis
    Properties: {CidrBlock: 10.77.0.0/16, EnableDnsSupport: true, EnableDnsHostnames: true}

  PrivateSubnetA:
    Type: AWS::EC2::Subnet
    Condition: CreatesRedis
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.77.0.0/24, AvailabilityZone: !Select [0, !GetAZs ""]}

  PrivateSubnetB:
    Type: AWS::EC2::Subnet
    Condition: CreatesRedis
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.77.1.0/24, AvailabilityZone: !Select [1, !GetAZs ""]}

  PublicSubnet:
    Type: AWS::EC2::Subnet
    Condition: CreatesRedis
    Properties: {VpcId: !Ref Vpc, CidrBlock: 10.77.2.0/24, AvailabilityZone: !Select [0, !GetAZs ""]}

  Gateway:
    Type: AWS::EC2::InternetGateway
    Condition: CreatesRedis

  GatewayAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Condition: CreatesRedis
    Properties: {VpcId: !Ref Vpc, InternetGatewayId: !Ref Gateway}

  EgressIp:
    Type: AWS::EC2::EIP
    Condition: CreatesRedis
    DependsOn: GatewayAttachment
    Properties: {Domain: vpc}

  Nat:
    Type: AWS::EC2::NatGateway
    Condition: CreatesRedis
    Properties: {SubnetId: !Ref PublicSubnet, AllocationId: !GetAtt EgressIp.AllocationId}

  PublicRoutes:
    Type: AWS::EC2::RouteTable
    Condition: CreatesRedis
    Properties: {VpcId: !Ref Vpc}

  PrivateRoutes:
    Type: AWS::EC2::RouteTable
    Condition: CreatesRedis
    Properties: {VpcId: !Ref Vpc}

  PublicRoute:
    Type: AWS::EC2::Route
    Condition: CreatesRedis
    DependsOn: GatewayAttachment
    Properties: {RouteTableId: !Ref PublicRoutes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref Gateway}

  PrivateRoute:
    Type: AWS::EC2::Route
    Condition: CreatesRedis
    Properties: {RouteTableId: !Ref PrivateRoutes, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref Nat}

  PublicRouting:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: CreatesRedis
    Properties: {RouteTableId: !Ref PublicRoutes, SubnetId: !Ref PublicSubnet}

  PrivateRoutingA:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: CreatesRedis
    Properties: {RouteTableId: !Ref PrivateRoutes, SubnetId: !Ref PrivateSubnetA}

  PrivateRoutingB:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Condition: CreatesRedis
    Properties: {RouteTableId: !Ref PrivateRoutes, SubnetId: !Ref PrivateSubnetB}

  # Alerts

  Alerts:
    Type: AWS::SNS::Topic

  AlertSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlertEmail
    Properties: {TopicArn: !Ref Alerts, Protocol: email, Endpoint: !Ref AlertEmail}

  HighFailureRateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#high-failure-rate
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: failure_rate
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Average
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.25
      Period: 300
      EvaluationPeriods: 2
      TreatMissingData: notBreaching

  BacklogSpikeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#backlog-spike
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: oldest_due_seconds
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Minimum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 300
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  WorkerCrashAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#worker-crash
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: stalled_jobs
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  DeadLettersGrowingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#dead-letters-growing
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: dead_lettered
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 2
      TreatMissingData: notBreaching

  RedisNearlyFullAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#redis-nearly-full
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: redis_memory_ratio
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.7
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  EndpointDisabledAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#endpoint-disabled
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: endpoints_disabled
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  DataLostAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#data-lost
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: data_lost
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  BrokerDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#broker-dead-letters
      AlarmActions: [!Ref Alerts]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadQueue.QueueName}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: ignore

  DrainSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: See docs/runbook.md#drain-silent
      AlarmActions: [!Ref Alerts]
      Namespace: Bullhook
      MetricName: drain_heartbeat
      Dimensions: [{Name: namespace, Value: !Ref AWS::StackName}]
      Statistic: Sum
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      Period: 60
      EvaluationPeriods: !Ref DrainSilentMinutes
      TreatMissingData: breaching

Outputs:
  ApiUrl:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}
  ApiKeySecret:
    Value: !Ref ApiKey
  SendKeySecret:
    Value: !Ref SendKey
  EncryptionKeySecret:
    Value: !If [CreatesEncryptionKey, !Ref EncryptionKey, !Ref RestoreEncryptionKey]
  QueueUrl:
    Value: !Ref Queue
  ReplayFunctionName:
    Value: !Ref ReplayFunction
  AlertTopic:
    Value: !Ref Alerts
  EgressAddress:
    Condition: CreatesRedis
    Description: Webhooks come from this address.
    Value: !Ref EgressIp
