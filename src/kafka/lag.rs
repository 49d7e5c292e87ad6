//! The lag of each owned partition. It costs no request, since every fetch reports the log's ends.

use std::collections::BTreeMap;
use std::ffi::CString;

use rdkafka::client::Client;
use rdkafka::{ClientContext, bindings};

use crate::stage::{Marks, Partition};
use crate::telemetry::metrics::METRICS;

#[derive(Default)]
pub struct Lag {
    /// Zero where the group has no offset yet.
    committed: BTreeMap<Partition, i64>,
}

impl Lag {
    pub fn own(&mut self, partitions: &[Partition]) {
        self.committed.extend(partitions.iter().map(|partition| (partition.clone(), 0)));
    }

    /// Its next owner reports a partition's lag, and a sum over instances must count it once.
    pub fn disown(&mut self, partitions: &[Partition]) {
        for partition in partitions {
            self.committed.remove(partition);
            _ = METRICS.lag.remove_label_values(&labels(partition));
        }
    }

    pub fn advance(&mut self, marks: &Marks) {
        for (partition, committed) in &mut self.committed {
            *committed = marks.get(partition).map_or(*committed, |mark| mark.next_offset);
        }
    }

    pub fn report(&self, client: &Client<impl ClientContext>) {
        for (partition, &committed) in &self.committed {
            let topic = CString::new(&*partition.topic).unwrap_or_default();
            let (mut start, mut end) = (-1, -1);
            // SAFETY: every pointer outlives the call, which keeps none.
            unsafe {
                bindings::rd_kafka_get_watermark_offsets(
                    client.native_ptr(),
                    topic.as_ptr(),
                    partition.index,
                    &mut start,
                    &mut end,
                );
            }
            if end >= 0 {
                let lag = (end - committed.max(start)).max(0);
                METRICS.lag.with_label_values(&labels(partition)).set(lag);
            }
        }
    }
}

fn labels(partition: &Partition) -> [String; 2] {
    [partition.topic.to_string(), partition.index.to_string()]
}
