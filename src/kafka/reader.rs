//! The consumer. librdkafka's rebalance callback becomes an event, which the stage answers in its loop.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{ptr, slice, thread};

use anyhow::{Result, anyhow, bail};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{
    BaseConsumer, CommitMode, Consumer, ConsumerContext, ConsumerGroupMetadata, RebalanceProtocol,
};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList, bindings};

use super::client::{self, Listener, REQUEST_TIMEOUT, persist};
use super::lag::Lag;
use super::{Topics, access, properties, topics};
use crate::config::{Config, Start};
use crate::stage::{Event, Failure, Mark, Marks, Partition, Record};

const REJECTIONS_NOTE: &str = "hyperspan.rejections=";

enum Rebalance {
    Assign(TopicPartitionList),
    Revoke(TopicPartitionList),
}

#[derive(Default)]
struct Context {
    listener: Listener,
    /// librdkafka raises no second rebalance before the first is answered.
    rebalance: Mutex<Option<Rebalance>>,
    is_closing: AtomicBool,
}

impl Context {
    fn replace_rebalance(&self, next: Option<Rebalance>) -> Option<Rebalance> {
        std::mem::replace(
            &mut self.rebalance.lock().expect("no holder of the lock can panic"),
            next,
        )
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(&error, reason);
    }
}

impl ConsumerContext for Context {
    fn rebalance(
        &self,
        consumer: &BaseConsumer<Self>,
        kind: RDKafkaRespErr,
        list: &mut TopicPartitionList,
    ) {
        let is_assignment = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        match (self.is_closing.load(Ordering::Relaxed), is_assignment) {
            (true, true) => _ = assign(consumer, list),
            (true, false) => _ = unassign(consumer, list),
            (false, true) => _ = self.replace_rebalance(Some(Rebalance::Assign(list.clone()))),
            (false, false) => _ = self.replace_rebalance(Some(Rebalance::Revoke(list.clone()))),
        }
    }
}

pub struct Reader {
    consumer: BaseConsumer<Context>,
    pub lag: Lag,
    start: Start,
    revoked: Option<TopicPartitionList>,
    /// The offsets that `start` chose. They are committed even if no record follows them.
    chosen_starts: BTreeMap<Partition, i64>,
    /// Records come in runs of one partition, which can share its topic's name.
    latest_topic: Arc<str>,
}

impl Reader {
    pub fn connect(config: &Config) -> Result<Self> {
        Ok(Self {
            consumer: properties::consumer(&config.kafka)?
                .create_with_context(Context::default())?,
            lag: Lag::default(),
            start: config.input.start,
            revoked: None,
            chosen_starts: BTreeMap::new(),
            latest_topic: "".into(),
        })
    }

    pub fn subscribe(config: &Config) -> Result<Self> {
        let mut reader = Self::connect(config)?;
        let owner = thread::current();
        reader.consumer.set_nonempty_callback(move || owner.unpark());
        let pattern = config.input.pattern.as_deref().map(topics::anchored);
        let names: Vec<&str> =
            config.input.topics.iter().chain(&pattern).map(String::as_str).collect();
        reader.consumer.subscribe(&names)?;
        Ok(reader)
    }

    pub fn check_access(&self, topics: &Topics, group: &str) -> Result<()> {
        for (name, _) in topics.input_topics() {
            access::require(self.consumer.client(), access::READ, name)?;
        }
        // A broker checks the group's ACL before it finds that no such partition exists.
        let nowhere =
            topics.inputs.first().map(|input| Partition { index: i32::MAX, ..input.clone() });
        let outcome = self.consumer.commit(&list(&nowhere, Offset::Offset(0))?, CommitMode::Sync);
        if outcome.is_err_and(|error| client::code(&error) == Some(Code::GroupAuthorizationFailed))
        {
            bail!("no ACL gives this user Read on group {group}");
        }
        self.committed(&topics.inputs).map(drop)
    }

    pub fn poll(&mut self) -> Result<Option<Event>> {
        let context = self.consumer.context();
        loop {
            let events = context.listener.events();
            match self.consumer.poll(Duration::ZERO) {
                Some(Ok(message)) => {
                    return Ok(Some(Event::Record(record(&message, &mut self.latest_topic))));
                }
                Some(Err(error)) => self.check(&error)?,
                None => match context.replace_rebalance(None) {
                    Some(Rebalance::Assign(list)) => return self.begin(list).map(Some),
                    Some(Rebalance::Revoke(list)) => {
                        let revoked = partitions(self.revoked.insert(list));
                        self.lag.disown(&revoked);
                        return Ok(Some(Event::Revoked(revoked)));
                    }
                    None if context.listener.events() == events => return Ok(None),
                    None => {}
                },
            }
        }
    }

    /// librdkafka retries whatever is not fatal or a refusal.
    fn check(&self, error: &KafkaError) -> Result<()> {
        if let Some((_, reason)) = self.consumer.client().fatal_error() {
            bail!("the consumer cannot go on: {reason}");
        }
        if client::is_refusal(error) {
            bail!("cannot read the input: {error}");
        }
        Ok(())
    }

    fn begin(&mut self, mut list: TopicPartitionList) -> Result<Event> {
        let assigned = partitions(&list);
        let committed = self.committed(&assigned)?;
        for partition in &assigned {
            self.chosen_starts.remove(partition);
            if let (Start::At(time), None) = (self.start, committed.get(partition)) {
                let offset = self.first_offset_from(partition, time.as_millisecond().max(0))?;
                list.set_partition_offset(
                    &partition.topic,
                    partition.index,
                    Offset::Offset(offset),
                )?;
                self.chosen_starts.insert(partition.clone(), offset);
            }
        }
        assign(&self.consumer, &list)?;
        self.lag.own(&assigned);
        self.lag.advance(&committed);
        let rejections = |partition: &_| committed.get(partition).map_or(0, |mark| mark.rejections);
        Ok(Event::Assigned(
            assigned.iter().map(|partition| (partition.clone(), rejections(partition))).collect(),
        ))
    }

    fn first_offset_from(&self, partition: &Partition, time_ms: i64) -> Result<i64> {
        // The end comes first, or a record that arrived between the two requests would be skipped.
        let end = self.offsets([partition], Offset::End)?.remove(partition);
        let found = self.offsets([partition], Offset::Offset(time_ms))?.remove(partition);
        found.or(end).ok_or_else(|| anyhow!("{partition} has no end"))
    }

    pub fn release(&mut self) -> Result<()> {
        self.revoked.take().map_or(Ok(()), |list| Ok(unassign(&self.consumer, &list)?))
    }

    pub fn positions(&mut self) -> Result<Vec<(Partition, i64)>> {
        self.lag.report(self.consumer.client());
        let mut positions = self.chosen_starts.clone();
        positions.extend(offsets(&self.consumer.position()?));
        Ok(positions.into_iter().collect())
    }

    /// None once the partitions are lost: librdkafka then forgets its generation, and a broker
    /// fences no commit that lacks one. So the check has to come second.
    pub fn membership(&self) -> Option<ConsumerGroupMetadata> {
        self.consumer.group_metadata().filter(|_| !self.consumer.assignment_lost())
    }

    pub fn commit(&self, offsets: &TopicPartitionList) -> Result<(), Failure> {
        self.consumer.commit(offsets, CommitMode::Sync).map_err(client::failure)
    }

    /// Waits for any transaction that holds offsets of these partitions to end.
    pub fn committed<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a Partition>,
    ) -> Result<Marks> {
        let list = list(partitions, Offset::Invalid)?;
        persist("read the group's offsets", || self.request_committed(list.clone()))
    }

    pub fn try_committed<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a Partition>,
    ) -> Result<Marks> {
        Ok(self.request_committed(list(partitions, Offset::Invalid)?)?)
    }

    fn request_committed(&self, list: TopicPartitionList) -> KafkaResult<Marks> {
        let mut marks = Marks::new();
        if list.count() == 0 {
            return Ok(marks);
        }
        for element in self.consumer.committed_offsets(list, REQUEST_TIMEOUT)?.elements() {
            match (element.error(), element.offset()) {
                // The topic has been deleted since the group assigned it.
                (Err(KafkaError::OffsetFetch(Code::UnknownTopicOrPartition)), _) => {}
                (Err(error), _) => return Err(error),
                (Ok(()), Offset::Offset(next_offset)) => {
                    let note = element.metadata().strip_prefix(REJECTIONS_NOTE);
                    let rejections = note.and_then(|count| count.parse().ok()).unwrap_or(0);
                    let partition =
                        Partition { topic: element.topic().into(), index: element.partition() };
                    marks.insert(partition, Mark { next_offset, rejections });
                }
                (Ok(()), _) => {}
            }
        }
        Ok(marks)
    }

    pub fn ends(&self, partitions: &[Partition]) -> Result<BTreeMap<Partition, i64>> {
        let mut ends = self.offsets(partitions, Offset::End)?;
        let starts = self.offsets(partitions, Offset::Beginning)?;
        ends.retain(|partition, end| starts.get(partition).is_none_or(|start| start < end));
        Ok(ends)
    }

    /// `time` is in milliseconds, or one of the two ends.
    fn offsets<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a Partition>,
        time: Offset,
    ) -> Result<BTreeMap<Partition, i64>> {
        let list = list(partitions, time)?;
        if list.count() == 0 {
            return Ok(BTreeMap::new());
        }
        persist("look up the input's offsets", || {
            let answer = self.consumer.offsets_for_times(list.clone(), REQUEST_TIMEOUT)?;
            answer.elements().iter().try_for_each(|element| element.error())?;
            Ok(offsets(&answer))
        })
    }
}

impl Drop for Reader {
    /// rdkafka then leaves the group, and waits for every rebalance to be answered.
    fn drop(&mut self) {
        self.consumer.context().is_closing.store(true, Ordering::Relaxed);
        _ = self.release();
    }
}

fn assign(consumer: &BaseConsumer<Context>, list: &TopicPartitionList) -> KafkaResult<()> {
    match consumer.rebalance_protocol() {
        RebalanceProtocol::Cooperative => consumer.incremental_assign(list),
        _ => consumer.assign(list),
    }
}

fn unassign(consumer: &BaseConsumer<Context>, list: &TopicPartitionList) -> KafkaResult<()> {
    match consumer.rebalance_protocol() {
        RebalanceProtocol::Cooperative => consumer.incremental_unassign(list),
        _ => consumer.unassign(),
    }
}

fn list<'a>(
    partitions: impl IntoIterator<Item = &'a Partition>,
    offset: Offset,
) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for partition in partitions {
        list.add_partition(&partition.topic, partition.index).set_offset(offset)?;
    }
    Ok(list)
}

pub fn offset_list(marks: &Marks) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (partition, mark) in marks {
        let mut element = list.add_partition(&partition.topic, partition.index);
        element.set_offset(Offset::Offset(mark.next_offset))?;
        if mark.rejections > 0 {
            element.set_metadata(format!("{REJECTIONS_NOTE}{}", mark.rejections));
        }
    }
    Ok(list)
}

fn partitions(list: &TopicPartitionList) -> Vec<Partition> {
    list.elements()
        .iter()
        .map(|e| Partition { topic: e.topic().into(), index: e.partition() })
        .collect()
}

fn offsets(list: &TopicPartitionList) -> BTreeMap<Partition, i64> {
    let known = |(partition, element): (
        Partition,
        rdkafka::topic_partition_list::TopicPartitionListElem,
    )| {
        element.offset().to_raw().filter(|&offset| offset >= 0).map(|offset| (partition, offset))
    };
    partitions(list).into_iter().zip(list.elements()).filter_map(known).collect()
}

fn record(message: &BorrowedMessage, topic: &mut Arc<str>) -> Record {
    if **topic != *message.topic() {
        *topic = message.topic().into();
    }
    let mut record = Record {
        partition: Partition { topic: Arc::clone(topic), index: message.partition() },
        offset: message.offset(),
        timestamp_ms: message.timestamp().to_millis(),
        key: message.key().map(Vec::from),
        value: message.payload().map(Vec::from),
        headers: Vec::new(),
        headers_are_intact: true,
    };
    copy_headers(message, &mut record);
    record
}

/// rdkafka's own iterator panics on a name that is not UTF-8.
fn copy_headers(message: &BorrowedMessage, record: &mut Record) {
    const OK: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
    let (mut headers, mut name, mut value, mut size) =
        (ptr::null_mut(), ptr::null(), ptr::null(), 0);
    // SAFETY: the message owns the headers, their names and their values, and outlives this block.
    unsafe {
        let status = bindings::rd_kafka_message_headers(message.ptr(), &mut headers);
        if status != OK {
            record.headers_are_intact = status == RDKafkaRespErr::RD_KAFKA_RESP_ERR__NOENT;
            return;
        }
        while bindings::rd_kafka_header_get_all(
            headers,
            record.headers.len(),
            &mut name,
            &mut value,
            &mut size,
        ) == OK
        {
            let name = CStr::from_ptr(name);
            record.headers_are_intact &= name.to_str().is_ok();
            let value = (!value.is_null())
                .then(|| slice::from_raw_parts(value.cast::<u8>(), size).to_vec());
            record.headers.push((name.to_string_lossy().into_owned(), value));
        }
    }
}
