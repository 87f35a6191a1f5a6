package main

import (
	"bytes"
	"context"
	"log"
	"os"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

type saramaAdapter struct {
	brokers     []string
	producer    sarama.SyncProducer
	group       sarama.ConsumerGroup
	stopPolling func()
}

func init() {
	sarama.Logger = log.New(os.Stderr, "", log.Lmicroseconds)
}

// The default partitioner, but for records that name a partition.
type namedOrHashed struct{ sarama.Partitioner }

func (p namedOrHashed) Partition(m *sarama.ProducerMessage, partitions int32) (int32, error) {
	if named, ok := m.Metadata.(*int32); ok && named != nil {
		return *named, nil
	}
	return p.Partitioner.Partition(m, partitions)
}

func producerConfig(idempotent bool) *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = func(topic string) sarama.Partitioner {
		return namedOrHashed{sarama.NewHashPartitioner(topic)}
	}
	if idempotent {
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
		config.Producer.Retry.Max = 200
		config.Producer.Retry.Backoff = 250 * time.Millisecond
	}
	return config
}

func (a *saramaAdapter) openProducer(r request) (err error) {
	if a.producer != nil {
		if err := a.producer.Close(); err != nil {
			return err
		}
	}
	config := producerConfig(r.Idempotent)
	if r.Codec != "" {
		if err := config.Producer.Compression.UnmarshalText([]byte(r.Codec)); err != nil {
			return err
		}
	}
	a.producer, err = sarama.NewSyncProducer(a.brokers, config)
	return err
}

func encoderOf(text *string) sarama.Encoder {
	if text == nil {
		return nil
	}
	return sarama.StringEncoder(*text)
}

func (a *saramaAdapter) send(r request) (highest int64, err error) {
	var records []*sarama.ProducerMessage
	for _, m := range r.Records {
		record := &sarama.ProducerMessage{
			Topic: r.Topic, Key: encoderOf(m.Key), Value: encoderOf(m.Value), Metadata: r.Partition,
		}
		if m.Timestamp != 0 {
			record.Timestamp = time.UnixMilli(m.Timestamp)
		}
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: bytesOf(h.Value)})
		}
		records = append(records, record)
	}
	if failures, failed := a.producer.SendMessages(records).(sarama.ProducerErrors); failed {
		return 0, failures[0]
	}
	for _, record := range records {
		highest = max(highest, record.Offset)
	}
	return highest, nil
}

type reporter struct{ topic string }

func (h reporter) Setup(session sarama.ConsumerGroupSession) error {
	emitPartitions("assigned", session.Claims()[h.topic])
	return nil
}

func (h reporter) Cleanup(session sarama.ConsumerGroupSession) error {
	emitPartitions("revoked", session.Claims()[h.topic])
	return nil
}

func (reporter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for record := range claim.Messages() {
		var headers []header
		for _, h := range record.Headers {
			headers = append(headers, header{string(h.Key), textOf(h.Value)})
		}
		emitRecord(record.Partition, record.Offset, record.Timestamp.UnixMilli(), record.Key, record.Value, headers)
		session.MarkMessage(record, "")
	}
	return nil
}

func (a *saramaAdapter) join(r request) (err error) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if r.ReadCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	if r.CommitIntervalMs != 0 {
		config.Consumer.Offsets.AutoCommit.Interval = time.Duration(r.CommitIntervalMs) * time.Millisecond
	}
	if a.group, err = sarama.NewConsumerGroup(a.brokers, r.Group, config); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	a.stopPolling = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		// Consume returns at each rebalance.
		for ctx.Err() == nil {
			if err := a.group.Consume(ctx, []string{r.Topic}, reporter{r.Topic}); err != nil {
				log.Println(err)
				time.Sleep(250 * time.Millisecond)
			}
		}
	}()
	return nil
}

func (a *saramaAdapter) leave() error {
	a.stopPolling()
	return a.group.Close()
}

func (a *saramaAdapter) offsetForTime(r request) (int64, error) {
	client, err := sarama.NewClient(a.brokers, sarama.NewConfig())
	if err != nil {
		return 0, err
	}
	defer client.Close()
	return client.GetOffset(r.Topic, *r.Partition, r.Timestamp)
}

func (a *saramaAdapter) initTransactions(r request) (err error) {
	config := producerConfig(true)
	config.Producer.Transaction.ID = r.TransactionalID
	a.producer, err = sarama.NewSyncProducer(a.brokers, config)
	return err
}

func (a *saramaAdapter) begin() error {
	return a.producer.BeginTxn()
}

func (a *saramaAdapter) end(commit bool) error {
	if commit {
		return a.producer.CommitTxn()
	}
	return a.producer.AbortTxn()
}

// The claims of a session take turns with one producer.
type copier struct {
	request
	producer sarama.SyncProducer
	turn     sync.Mutex
	count    int
	stopped  chan error
}

func (*copier) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*copier) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *copier) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for first := range claim.Messages() {
		inputs := []*sarama.ConsumerMessage{first}
		for len(claim.Messages()) > 0 {
			inputs = append(inputs, <-claim.Messages())
		}
		c.turn.Lock()
		c.count++
		if err := c.transact(session, inputs); err != nil || c.count == c.StopAt {
			// The turn is kept, so that the other claims stop too.
			c.stopped <- err
			return err
		}
		c.turn.Unlock()
	}
	return nil
}

func (c *copier) transact(session sarama.ConsumerGroupSession, inputs []*sarama.ConsumerMessage) error {
	if err := c.producer.BeginTxn(); err != nil {
		return err
	}
	var outputs []*sarama.ProducerMessage
	for _, in := range inputs {
		outputs = append(outputs, &sarama.ProducerMessage{
			Topic: c.To, Metadata: &in.Partition, Key: sarama.ByteEncoder(in.Key), Value: sarama.ByteEncoder(bytes.ToUpper(in.Value)),
		})
	}
	if failures, failed := c.producer.SendMessages(outputs).(sarama.ProducerErrors); failed {
		return failures[0]
	}
	member := sarama.NewConsumerGroupMetadataFromSession(session, c.Group, nil)
	if err := c.producer.AddMessageToTxnWithGroupMetadata(inputs[len(inputs)-1], member, nil); err != nil || c.count == c.StopAt {
		return err
	}
	return c.producer.CommitTxn()
}

func (a *saramaAdapter) copy(r request) error {
	if err := a.initTransactions(request{TransactionalID: r.Group}); err != nil {
		return err
	}
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Enable = false
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	group, err := sarama.NewConsumerGroup(a.brokers, r.Group, config)
	if err != nil {
		return err
	}
	loop := &copier{request: r, producer: a.producer, stopped: make(chan error)}
	go func() {
		for {
			if err := group.Consume(context.Background(), []string{r.Topic}, loop); err != nil {
				loop.stopped <- err
			}
		}
	}()
	return <-loop.stopped
}
