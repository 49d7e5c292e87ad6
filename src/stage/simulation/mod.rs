//! The stage's guarantees, checked on thousands of seeded histories.

mod cluster;
mod world;

use std::collections::BTreeSet;
use std::time::Duration;

use crate::config::Delivery::{self, AtLeastOnce, ExactlyOnce};
use cluster::{BAD, BREAKS_MODEL, Bug, GOOD};
use world::World;

const SEEDS: u64 = 2000;
const PATIENCE: usize = 20_000;

fn history(
    seed: u64,
    delivery: Delivery,
    is_unclean: bool,
    bug: Option<Bug>,
) -> Result<(), &'static str> {
    let mut world =
        World::new(seed, delivery, 1 + (seed % 4) as i32, 1 + (seed % 3) as usize, Some(u64::MAX));
    world.cluster.borrow_mut().bug = bug;
    world.cluster.borrow_mut().failure_rate = if is_unclean { 0.1 } else { 0.0 };
    for _ in 0..400 {
        world.disturb(is_unclean);
    }
    let is_settled = world.settle(PATIENCE);
    world.verdict(is_unclean && delivery == AtLeastOnce)?;
    is_settled.then_some(()).ok_or("the lag never reached zero")
}

fn holds(delivery: Delivery, is_unclean: bool) {
    for seed in 0..SEEDS {
        assert_eq!(history(seed, delivery, is_unclean, None), Ok(()), "seed {seed}");
    }
}

fn is_caught(bug: Bug, delivery: Delivery, is_unclean: bool, symptom: &str) {
    let symptoms: BTreeSet<_> =
        (0..100).filter_map(|seed| history(seed, delivery, is_unclean, Some(bug)).err()).collect();
    assert!(symptoms.contains(symptom), "{symptoms:?}");
}

#[test]
fn exactly_once_neither_loses_nor_doubles_nor_reorders() {
    holds(ExactlyOnce, true);
}

#[test]
fn at_least_once_loses_nothing() {
    holds(AtLeastOnce, true);
}

#[test]
fn at_least_once_doubles_nothing_on_clean_stops_and_rebalances() {
    holds(AtLeastOnce, false);
}

#[test]
fn an_early_commit_is_caught() {
    is_caught(Bug::EarlyCommit, AtLeastOnce, true, "lost");
    is_caught(Bug::EarlyCommit, ExactlyOnce, true, "lost");
    is_caught(Bug::SkippedFlush, AtLeastOnce, true, "lost");
}

#[test]
fn a_missed_revocation_is_caught() {
    is_caught(Bug::MissedRevocation, AtLeastOnce, false, "doubled");
    is_caught(Bug::MissedRevocation, ExactlyOnce, true, "doubled");
}

#[test]
fn resending_a_commit_of_unknown_outcome_is_caught() {
    is_caught(Bug::AssumedAbort, ExactlyOnce, true, "doubled");
}

fn single_partition(
    delivery: Delivery,
    flood_limit: Option<u64>,
    kinds: impl IntoIterator<Item = u8>,
) -> World {
    let mut world = World::new(7, delivery, 1, 1, flood_limit);
    kinds.into_iter().for_each(|kind| world.append(0, Some((kind, 1))));
    world
}

fn written(world: &World) -> usize {
    world.cluster.borrow().logs.values().map(|log| log.written.len()).sum()
}

#[test]
fn without_a_dead_letter_topic_every_restart_stops_at_the_bad_record() {
    for delivery in [AtLeastOnce, ExactlyOnce] {
        let mut world = single_partition(delivery, None, [GOOD, GOOD, BAD, GOOD]);
        assert!(!world.settle(2000));
        assert!(world.exits.len() > 1);
        assert!(world.exits.iter().all(|exit| exit.contains("topic in partition 0 offset 2")));
        assert_eq!(written(&world), 2);
    }
}

#[test]
fn restarts_do_not_carry_a_flood_further() {
    for delivery in [AtLeastOnce, ExactlyOnce] {
        let mut world = single_partition(delivery, Some(10), [[GOOD; 50], [BAD; 50]].concat());
        assert!(!world.settle(5000));
        assert!(world.exits.len() > 1 && world.exits.iter().all(|exit| exit.contains("flood")));
        assert_eq!(written(&world), 60);
    }
}

#[test]
fn a_failure_of_the_model_ends_the_stage_and_is_no_dead_letter() {
    let mut world = single_partition(AtLeastOnce, Some(10), [BREAKS_MODEL, GOOD]);
    assert!(!world.settle(2000));
    assert!(!world.exits.is_empty() && world.exits.iter().all(|exit| exit == "the device fails"));
    assert_eq!(written(&world), 0);
}

#[test]
fn scattered_bad_records_are_no_flood() {
    let mut world = single_partition(AtLeastOnce, Some(10), [BAD, GOOD, GOOD].repeat(100));
    assert!(world.settle(PATIENCE) && world.exits.is_empty());
    assert_eq!(world.verdict(false), Ok(()));
}

#[test]
fn an_idle_stage_shows_progress_only_while_the_brokers_answer() {
    let mut world = single_partition(AtLeastOnce, None, []);
    (0..2000).for_each(|_| world.advance(0));
    assert!(world.since_progress() < Duration::from_secs(2));
    world.cluster.borrow_mut().failure_rate = 1.0;
    (0..2000).for_each(|_| world.advance(0));
    assert!(world.since_progress() > Duration::from_secs(10));
}
