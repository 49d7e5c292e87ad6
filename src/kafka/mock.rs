//! The demo's embedded broker: librdkafka's mock cluster, with a client on each side of the stage.
//! It keeps little and fences nobody, so it proves nothing about delivery.

use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::client::REQUEST_TIMEOUT;

pub struct Mock(MockCluster<'static, DefaultProducerContext>);

impl Mock {
    /// Listens on loopback. Each topic has one partition.
    pub fn start(topics: &[&str]) -> Result<Self> {
        let cluster = MockCluster::new(1)?;
        topics.iter().try_for_each(|topic| cluster.create_topic(topic, 1, 1))?;
        Ok(Self(cluster))
    }

    pub fn address(&self) -> String {
        self.0.bootstrap_servers()
    }

    pub fn write(&self, topic: &str, values: &[Vec<u8>]) -> Result<()> {
        let producer: BaseProducer = self.client().create()?;
        for value in values {
            producer
                .send(BaseRecord::<(), _>::to(topic).payload(value))
                .map_err(|(error, _)| error)?;
        }
        Ok(producer.flush(REQUEST_TIMEOUT)?)
    }

    /// Returns a function that waits for the topic's first `count` values, on any thread.
    pub fn read(
        &self,
        topic: &'static str,
        count: usize,
        patience: Duration,
    ) -> impl FnOnce() -> Result<Vec<Vec<u8>>> + use<> {
        let mut client = self.client();
        move || {
            let consumer: BaseConsumer =
                client.set("group.id", "demo-reader").set("fetch.wait.max.ms", "20").create()?;
            let mut partitions = TopicPartitionList::new();
            partitions.add_partition_offset(topic, 0, Offset::Beginning)?;
            consumer.assign(&partitions)?;
            let next = |_| {
                let message =
                    consumer.poll(patience).context("nothing came out of the output topic")??;
                Ok(message.payload().unwrap_or_default().to_vec())
            };
            (0..count).map(next).collect()
        }
    }

    fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address());
        config
    }
}
