interface RefusedTopic {
  readonly name: string;
  readonly topicId?: string;
  readonly errorCode: number;
  readonly partitions: readonly { readonly partitionIndex: number }[];
}

/** For the responses that have an error for each partition, and none for their topic. */
export function refusePartitions({ name, topicId, errorCode, partitions }: RefusedTopic): {
  name: string;
  topicId: string | undefined;
  partitions: { partitionIndex: number; errorCode: number }[];
} {
  return {
    name,
    topicId,
    partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode })),
  };
}
