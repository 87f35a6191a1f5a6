interface RefusedTopic {
  readonly name: string;
  readonly errorCode: number;
  readonly partitions: readonly { readonly partitionIndex: number }[];
}

/** For the responses that have an error for each partition, and none for their topic. */
export function refusePartitions({ name, errorCode, partitions }: RefusedTopic): {
  name: string;
  partitions: { partitionIndex: number; errorCode: number }[];
} {
  return { name, partitions: partitions.map(({ partitionIndex }) => ({ partitionIndex, errorCode })) };
}
