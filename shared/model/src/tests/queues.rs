//! The queue's order, and the shares of those in it.

use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;

use super::properties::check;
use super::*;
use crate::queue::{Queue, Share, Ticket, Usage, Waiter};
use crate::request::{Priority, Size};

/// The rows of a queue, as Postgres keeps them.
#[derive(Default)]
pub struct Rows {
    pub waiters: BTreeMap<Ticket, (String, Waiter)>,
    pub usage: HashMap<String, Usage>,
    last_ticket: i64,
    last_turn: i64,
}

impl Rows {
    pub fn new_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket(self.last_ticket)
    }

    fn join(&mut self, holder: &str, priority: Priority, count: usize, min: usize) -> Ticket {
        let ticket = self.new_ticket();
        let waiter = Waiter { priority, ..Waiter::of(&request(holder), ticket, Size { count, min }, false) };
        self.waiters.insert(ticket, (holder.into(), waiter));
        ticket
    }

    fn single(&mut self, holder: &str) -> Ticket {
        self.join(holder, Priority::Normal, 1, 1)
    }

    pub fn queue(&self) -> Queue {
        let mut queue = Queue::default();
        for (holder, waiter) in self.waiters.values() {
            queue.put(holder, self.usage.get(holder).copied().unwrap_or_default(), waiter.clone());
        }
        queue
    }

    pub fn note_served(&mut self, holder: &str, passed_over: &[(Ticket, usize)]) {
        self.last_turn += 1;
        self.usage.entry(holder.into()).or_default().served_at = Some(Time(self.last_turn));
        for (ticket, slots) in passed_over {
            self.waiters.get_mut(ticket).into_iter().for_each(|(_, waiter)| waiter.passed += slots);
        }
    }

    /// Serves whoever has a share of the free slots, and returns them with what each got.
    fn serve(&mut self, spec: &PoolSpec, free: &mut usize) -> Vec<(Ticket, usize)> {
        let queue = self.queue();
        let shares = queue.shares(spec, *free).into_iter();
        let granted = HashMap::from_iter(shares.filter_map(|(ticket, share)| match share {
            Share::Slots(slots) => Some((ticket, slots)),
            _ => None,
        }));
        let (mut passed_over, served) = (queue.passed_over(spec, &granted), BTreeMap::from_iter(granted));
        for (ticket, slots) in &served {
            let (holder, _) = self.waiters.remove(ticket).unwrap();
            self.note_served(&holder, &std::mem::take(&mut passed_over));
            self.usage.get_mut(&holder).unwrap().held += slots;
            *free = free.checked_sub(*slots).expect("no more is shared out than is free");
        }
        served.into_iter().collect()
    }

    /// Who gets each of the pods that come, one at a time. `arrivals` runs before each.
    fn order(&mut self, pods: usize, mut arrivals: impl FnMut(&mut Rows)) -> String {
        let (mut free, mut order) = (0, String::new());
        for _ in 0..pods {
            arrivals(self);
            let holders = self.waiters.clone();
            free += 1;
            order.extend(self.serve(&spec(0, 999), &mut free).iter().map(|(ticket, _)| &*holders[ticket].0));
        }
        order
    }

    fn keep_waiting(&mut self, holder: &str) {
        if self.waiters.values().all(|(waiting, _)| waiting != holder) {
            self.single(holder);
        }
    }
}

#[test]
fn one_identitys_calls_are_served_in_order_of_arrival() {
    let mut rows = Rows::default();
    let tickets = [(); 3].map(|()| rows.single("a"));
    assert_eq!(rows.serve(&spec(0, 9), &mut 2), [(tickets[0], 1), (tickets[1], 1)]);
}

#[test]
fn a_caller_gets_the_next_pod_beside_a_flood_and_then_they_take_turns() {
    let mut rows = Rows::default();
    (0..200).for_each(|_| _ = rows.single("a"));
    assert_eq!(rows.order(3, |_| {}), "aaa");
    assert_eq!(rows.order(6, |rows| rows.keep_waiting("b")), "bababa");
}

#[test]
fn a_waiting_batch_is_owed_a_pod_for_each_that_goes_past_it() {
    let mut rows = Rows::default();
    rows.join("a", Priority::Normal, 4, 4);
    assert_eq!(
        rows.order(1, |rows| rows.keep_waiting("b")),
        "b",
        "the first pod is not kept from a single caller"
    );
    assert_eq!(rows.order(6, |rows| rows.keep_waiting("b")), "bba");
}

#[test]
fn two_batches_that_do_not_fit_together_are_served_one_after_the_other() {
    let mut rows = Rows::default();
    let (first, second) = (rows.join("a", Priority::Normal, 6, 6), rows.join("b", Priority::Normal, 6, 6));
    assert_eq!(rows.serve(&spec(0, 9), &mut 5), []);
    assert_eq!(rows.serve(&spec(0, 9), &mut 9), [(first, 6)]);
    assert_eq!(rows.serve(&spec(0, 9), &mut 9), [(second, 6)]);
}

#[test]
fn a_batch_gets_more_than_its_min_only_of_what_nobody_waits_for() {
    let mut rows = Rows::default();
    let (batch, single) = (rows.join("a", Priority::Normal, 9, 2), rows.single("b"));
    rows.join("c", Priority::Low, 1, 1);
    assert_eq!(rows.serve(&spec(0, 9), &mut 6), [(batch, 5), (single, 1)]);
}

#[test]
fn low_priority_leaves_the_reserve_and_asks_for_enough_to_get_past_it() {
    let (mut rows, spec) = (Rows::default(), PoolSpec { reserve: 2, ..spec(1, 9) });
    let low = rows.join("a", Priority::Low, 5, 1);
    assert_eq!(rows.queue().demand(&spec), 2, "with the warm one, that is one more than the reserve");
    assert_eq!(rows.serve(&spec, &mut 2), []);
    let normal = rows.single("a");
    assert_eq!(rows.serve(&spec, &mut 5), [(low, 2), (normal, 1)]);
}

#[test]
fn two_waiters_with_one_key_are_demand_for_one() {
    let mut rows = Rows::default();
    for (holder, batch) in [("a", false), ("a", false), ("b", false), ("a", true)] {
        let ticket = rows.single(holder);
        let (_, waiter) = rows.waiters.get_mut(&ticket).unwrap();
        (waiter.key, waiter.batch) = (Some("k".into()), batch);
    }
    assert_eq!(rows.queue().demand(&spec(0, 9)), 3);
    assert_eq!(rows.serve(&spec(0, 9), &mut 9), [1, 3, 4].map(|ticket| (Ticket(ticket), 1)));
}

#[test]
fn no_pod_is_started_for_a_call_beyond_its_identitys_limit() {
    let (mut rows, spec) = (Rows::default(), PoolSpec { max_per_caller: Some(3), ..spec(0, 9) });
    rows.usage.insert("a".into(), Usage { held: 1, served_at: None });
    let last = (0..50).map(|_| rows.single("a")).last().unwrap();
    assert_eq!(rows.queue().demand(&spec), 2);
    assert_eq!(rows.serve(&spec, &mut 9).len(), 2);
    assert_eq!(rows.queue().shares(&spec, 9)[&last], Share::OverLimit);
}

#[test]
fn whatever_arrives_the_shares_keep_every_rule_and_no_call_of_normal_priority_starves() {
    let arrival = prop::option::weighted(0.8, (0..4usize, prop::bool::weighted(0.3), 1..6usize, 0..3usize));
    let ticks = prop::collection::vec((arrival, 0..3usize), 150);
    check(300, (ticks, 0..3u32, prop::option::of(5..40u32)), |(ticks, reserve, max_per_caller)| {
        let spec = PoolSpec { reserve, max_per_caller, ..spec(0, 999) };
        let (mut rows, mut free) = (Rows::default(), 0);
        // For each identity, how many slots have gone to others since its first call in line came to be first.
        let mut overtaken = HashMap::<Ticket, usize>::new();
        for (arrival, new_pods) in ticks {
            if let Some((holder, low, min, more)) = arrival {
                let priority = if low { Priority::Low } else { Priority::Normal };
                rows.join(&holder.to_string(), priority, min + more, min);
            }
            free += new_pods;
            let refused = rows.queue().shares(&spec, free);
            rows.waiters.retain(|ticket, _| refused[ticket] != Share::OverLimit);
            let before = rows.waiters.clone();
            let served = rows.serve(&spec, &mut free);
            let normal = || rows.waiters.values().filter(|(_, waiter)| waiter.priority == Priority::Normal);
            for (ticket, slots) in &served {
                let (holder, waiter) = &before[ticket];
                assert!((waiter.size.min..=waiter.size.count).contains(slots));
                assert!(rows.usage[holder].held <= max_per_caller.map_or(usize::MAX, |limit| limit as usize));
                assert!(
                    waiter.priority == Priority::Normal || free >= reserve as usize,
                    "the reserve was taken"
                );
                if max_per_caller.is_none() {
                    assert!(
                        waiter.priority == Priority::Normal || normal().count() == 0,
                        "low went before normal"
                    );
                    let is_earlier = |(other, it): &(String, Waiter)| {
                        other == holder && it.priority == waiter.priority && it.ticket < *ticket
                    };
                    assert!(
                        !rows.waiters.values().any(is_earlier),
                        "a call overtook one of its own identity"
                    );
                }
            }
            let firsts: HashMap<_, _> =
                normal().rev().map(|(holder, waiter)| (holder, waiter.ticket)).collect();
            for ticket in firsts.into_values().filter(|_| max_per_caller.is_none()) {
                let count = overtaken.entry(ticket).or_default();
                *count += served.iter().map(|(_, slots)| slots).sum::<usize>();
                // Each identity has one turn of seven at most before it, and then it is owed its five.
                assert!(*count <= 4 * 7 + 5 + 7, "a call starves");
            }
        }
    });
}
