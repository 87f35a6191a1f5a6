package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
)

type segmentioAdapter struct {
	brokers []string
	writer  *kafka.Writer
	highest atomic.Int64
	group   *kafka.ConsumerGroup
}

var segmentioCodecs = map[string]kafka.Compression{
	"gzip": kafka.Gzip, "snappy": kafka.Snappy, "lz4": kafka.Lz4, "zstd": kafka.Zstd,
}

var segmentioLogger = kafka.LoggerFunc(log.Printf)

// Hashes keys, but for records that name a partition.
func balance(m kafka.Message, partitions ...int) int {
	if named := m.WriterData.(*int32); named != nil {
		return int(*named)
	}
	return (&kafka.Hash{}).Balance(m, partitions...)
}

// By default a writer waits for no acknowledgement, and for a second to fill each batch.
func (a *segmentioAdapter) openProducer(r request) error {
	if a.writer != nil {
		if err := a.writer.Close(); err != nil {
			return err
		}
	}
	a.writer = &kafka.Writer{
		Addr: kafka.TCP(a.brokers...), Balancer: kafka.BalancerFunc(balance), Compression: segmentioCodecs[r.Codec],
		RequiredAcks: kafka.RequireAll, BatchTimeout: 10 * time.Millisecond, ErrorLogger: segmentioLogger,
		Completion: func(messages []kafka.Message, _ error) {
			for offset := messages[len(messages)-1].Offset; ; {
				if seen := a.highest.Load(); seen >= offset || a.highest.CompareAndSwap(seen, offset) {
					return
				}
			}
		},
	}
	return nil
}

func (a *segmentioAdapter) send(r request) (int64, error) {
	var messages []kafka.Message
	for _, m := range r.Records {
		message := kafka.Message{Topic: r.Topic, Key: bytesOf(m.Key), Value: bytesOf(m.Value), WriterData: r.Partition}
		if m.Timestamp != 0 {
			message.Time = time.UnixMilli(m.Timestamp)
		}
		for _, h := range m.Headers {
			message.Headers = append(message.Headers, kafka.Header{Key: h.Key, Value: bytesOf(h.Value)})
		}
		messages = append(messages, message)
	}
	a.highest.Store(0)
	err := a.writer.WriteMessages(context.Background(), messages...)
	return a.highest.Load(), err
}

// A Reader with a group id does not tell its assignment, so this drives the two parts that such a one is made of.
func (a *segmentioAdapter) join(r request) error {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID: r.Group, Brokers: a.brokers, Topics: []string{r.Topic}, ErrorLogger: segmentioLogger,
	})
	if err != nil {
		return err
	}
	a.group = group
	go func() {
		for {
			generation, err := group.Next(context.Background())
			if errors.Is(err, kafka.ErrGroupClosed) {
				return
			} else if err != nil {
				log.Println(err)
			} else {
				generation.Start(func(ctx context.Context) { a.consume(ctx, generation, r.Topic) })
			}
		}
	}()
	return nil
}

func (a *segmentioAdapter) consume(ctx context.Context, generation *kafka.Generation, topic string) {
	var partitions []int32
	for _, assigned := range generation.Assignments[topic] {
		partitions = append(partitions, int32(assigned.ID))
	}
	emitPartitions("assigned", partitions)
	var readers sync.WaitGroup
	for _, assigned := range generation.Assignments[topic] {
		readers.Go(func() { a.read(ctx, generation, topic, assigned) })
	}
	<-ctx.Done()
	readers.Wait()
	emitPartitions("revoked", partitions)
}

// Commits after each record, as ReadMessage does in a group.
func (a *segmentioAdapter) read(ctx context.Context, generation *kafka.Generation, topic string, from kafka.PartitionAssignment) {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: a.brokers, Topic: topic, Partition: from.ID, MaxWait: 500 * time.Millisecond, ErrorLogger: segmentioLogger,
	})
	defer reader.Close()
	if err := reader.SetOffset(from.Offset); err != nil {
		panic(err)
	}
	for ctx.Err() == nil {
		m, err := reader.ReadMessage(ctx)
		if err == nil {
			var headers []header
			for _, h := range m.Headers {
				headers = append(headers, header{h.Key, textOf(h.Value)})
			}
			emitRecord(int32(m.Partition), m.Offset, m.Time.UnixMilli(), m.Key, m.Value, headers)
			err = generation.CommitOffsets(map[string]map[int]int64{topic: {m.Partition: m.Offset + 1}})
		}
		if err != nil {
			log.Println(err)
		}
	}
}

func (a *segmentioAdapter) leave() error {
	return a.group.Close()
}

func (a *segmentioAdapter) offsetForTime(r request) (int64, error) {
	leader, err := kafka.DialLeader(context.Background(), "tcp", a.brokers[0], r.Topic, int(*r.Partition))
	if err != nil {
		return 0, err
	}
	defer leader.Close()
	return leader.ReadOffset(time.UnixMilli(r.Timestamp))
}
