//! Asks the brokers what the ACLs allow on a topic. rdkafka does not wrap this request.

use std::ffi::CString;
use std::slice;

use anyhow::{Result, ensure};
use rdkafka::ClientContext;
use rdkafka::bindings::{self as c, rd_kafka_AclOperation_t as Operation};
use rdkafka::client::Client;

use super::client::REQUEST_TIMEOUT;

pub const READ: (Operation, &str) = (Operation::RD_KAFKA_ACL_OPERATION_READ, "Read");
pub const WRITE: (Operation, &str) = (Operation::RD_KAFKA_ACL_OPERATION_WRITE, "Write");

/// Passes if the brokers do not say, as some that only speak Kafka's protocol do not.
pub fn require(
    client: &Client<impl ClientContext>,
    (operation, name): (Operation, &str),
    topic: &str,
) -> Result<()> {
    let allowed = allowed_operations(client, &CString::new(topic)?);
    ensure!(
        allowed.is_empty() || allowed.contains(&operation),
        "no ACL gives this user {name} on topic {topic}"
    );
    Ok(())
}

fn allowed_operations(client: &Client<impl ClientContext>, topic: &CString) -> Vec<Operation> {
    let (client, mut allowed, mut count) = (client.native_ptr(), Vec::new(), 0);
    // SAFETY: the request copies its arguments, the event owns what is read from it, and each object
    // is destroyed once, after its last use.
    unsafe {
        let kind = c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let options = c::rd_kafka_AdminOptions_new(client, kind);
        c::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
        let topics = c::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        let queue = c::rd_kafka_queue_new(client);
        c::rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = c::rd_kafka_queue_poll(queue, REQUEST_TIMEOUT.as_millis() as i32);
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        if !result.is_null() {
            let descriptions = c::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            if count == 1 {
                let first =
                    c::rd_kafka_TopicDescription_authorized_operations(*descriptions, &mut count);
                if !first.is_null() {
                    allowed = slice::from_raw_parts(first, count).to_vec();
                }
            }
        }
        c::rd_kafka_event_destroy(event);
        c::rd_kafka_queue_destroy(queue);
        c::rd_kafka_TopicCollection_destroy(topics);
        c::rd_kafka_AdminOptions_destroy(options);
    }
    allowed
}
