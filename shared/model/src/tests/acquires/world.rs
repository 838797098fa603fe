//! A pool, and Postgres's rows of it, in which calls take their steps in any order. Each call sees the pool only as
//! its last reading had it, as if it had a replica to itself.

use std::collections::HashSet;
use std::sync::Arc;

use super::super::queues::Rows;
use super::super::*;
use crate::acquire::*;
use crate::grant::{Draft, Findings, Loss, Proposal, decide};
use crate::queue::{Ticket, Waiter};
use crate::request::{Priority, Request};
use crate::stock::Stock;

const PROBE_TIMEOUT: Duration = seconds(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Sound,
    Dead,
    Hung,
    RefusesHook,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slot {
    Free,
    /// By the call of this index.
    Reserved(usize),
    Leased(usize),
    Retired,
}

pub struct Call {
    pub request: Arc<Request>,
    pub acquire: Acquire,
    pub step: Step,
    pub began: Duration,
    /// When it takes its next step.
    pub due: Duration,
    ticket: Option<Ticket>,
    /// The pods that its reading has as free.
    seen: Vec<usize>,
    /// With when each probe ends.
    running: Vec<(usize, Duration)>,
    answered: Vec<usize>,
    new: Vec<usize>,
}

pub struct World {
    pub spec: PoolSpec,
    pub has_hook: bool,
    pub pods: Vec<(Nature, Slot)>,
    pub calls: Vec<Call>,
    pub rows: Rows,
    pub now: Duration,
}

impl Call {
    pub fn new(request: Request, began: Duration) -> Call {
        let (acquire, step) = Acquire::begin(&request);
        let (seen, running, answered, new) = Default::default();
        Call {
            request: Arc::new(request),
            acquire,
            step,
            began,
            due: began,
            ticket: None,
            seen,
            running,
            answered,
            new,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.step, Step::Reply(_) | Step::Refuse(_))
    }
}

impl World {
    pub fn pods_that_are(&self, slot: Slot) -> Vec<usize> {
        (0..self.pods.len()).filter(|pod| self.pods[*pod].1 == slot).collect()
    }

    /// The live leases, and reservations, of the calls that pass a test.
    fn held_by(&self, test: impl Fn(&Request) -> bool) -> Vec<Slot> {
        let is_theirs = |slot: &Slot| matches!(slot, Slot::Reserved(call) | Slot::Leased(call) if test(&self.calls[*call].request));
        self.pods.iter().map(|(_, slot)| *slot).filter(is_theirs).collect()
    }

    fn by_key(&self, request: &Request) -> Vec<Slot> {
        self.held_by(|other| {
            other.key.is_some()
                && (&other.holder, &other.key, other.batch) == (&request.holder, &request.key, request.batch)
        })
    }

    fn count_leases(&mut self) {
        for holder in HashSet::<String>::from_iter(self.calls.iter().map(|call| call.request.holder.clone()))
        {
            let held = self.held_by(|request| request.holder == holder).len();
            self.rows.usage.entry(holder).or_default().held = held;
        }
    }

    pub fn retire(&mut self, slot: Slot) {
        self.pods.iter_mut().filter(|pod| pod.1 == slot).for_each(|pod| pod.1 = Slot::Retired);
    }

    pub fn step(&mut self, index: usize) {
        self.count_leases();
        let outcome = self.carry_out(index);
        let call = &mut self.calls[index];
        call.step = call.acquire.next(outcome, call.due.max(self.now) - call.began);
        if !call.acquire.has_claims() {
            (call.running, call.answered) = Default::default();
        }
        let waits = matches!(call.step, Step::Join | Step::AwaitStock(_));
        assert!(!waits || !call.acquire.has_claims(), "a call holds pods while it waits");
        if call.has_ended() {
            call.ticket.iter().for_each(|ticket| _ = self.rows.waiters.remove(ticket));
            self.retire(Slot::Reserved(index));
        }
    }

    fn carry_out(&mut self, index: usize) -> Outcome {
        let (free, now) = (self.pods_that_are(Slot::Free), self.now);
        let (request, found) = (self.calls[index].request.clone(), self.by_key(&self.calls[index].request));
        let call = &mut self.calls[index];
        match call.step.clone() {
            Step::Read(_) => self.read(index, free),
            Step::Probe(size) => {
                let mut pods = call.seen.split_off(call.seen.len().saturating_sub(size.count));
                pods.truncate(if pods.len() < size.min { 0 } else { size.count });
                let ends =
                    |pod: usize| if self.pods[pod].0 == Nature::Hung { now + PROBE_TIMEOUT } else { now };
                call.running.extend(pods.iter().map(|pod| (*pod, ends(*pod))));
                Outcome::Probing(pods.len())
            }
            Step::AwaitProbe => {
                assert!(!call.running.is_empty(), "it waits for no probe");
                let Some(ended) = call.running.iter().position(|(_, ends)| *ends <= now) else {
                    call.due = now + Duration::from_millis(100);
                    return Outcome::Slow;
                };
                let (pod, _) = call.running.remove(ended);
                if matches!(self.pods[pod].0, Nature::Dead | Nature::Hung) {
                    self.pods[pod].1 = Slot::Retired;
                    return Outcome::Silent;
                }
                call.answered.push(pod);
                Outcome::Answered
            }
            Step::Commit => self.commit(index, free.len()),
            Step::CallHooks => self.call_hooks(index),
            Step::Abandon => {
                call.ticket.take().iter().for_each(|ticket| _ = self.rows.waiters.remove(ticket));
                self.retire(Slot::Reserved(index));
                Outcome::Done
            }
            Step::LookUp => Outcome::LookedUp(match found.first() {
                Some(Slot::Reserved(by)) => {
                    assert_ne!(*by, index, "it waits for its own reservation");
                    Found::Reservation
                }
                Some(_) => Found::Leases,
                None => Found::Nothing { room: self.rows.usage[&request.holder].room(&self.spec) },
            }),
            Step::Join => {
                let ticket = *call.ticket.get_or_insert_with(|| self.rows.new_ticket());
                let waiter =
                    Waiter::of(&request, ticket, call.acquire.wanted(), call.acquire.progress().resumed);
                self.rows.waiters.insert(ticket, (request.holder.clone(), waiter));
                Outcome::Done
            }
            Step::AwaitStock(span) => {
                call.due = now + span;
                Outcome::Woke(call.due - call.began)
            }
            Step::Pause(span) => {
                call.due = now + span;
                Outcome::Done
            }
            Step::Reply(_) | Step::Refuse(_) => unreachable!("it has ended"),
        }
    }

    fn read(&mut self, index: usize, free: Vec<usize>) -> Outcome {
        let stock = Stock {
            pool: Some(pool(self.spec.clone())),
            candidates: Vec::new(),
            is_partial: false,
            free: free.len(),
            queue: self.rows.queue(),
            doubted_nodes: Vec::new(),
            view_age: Some(Duration::ZERO),
            trusted: true,
            now: START,
        };
        let call = &mut self.calls[index];
        let is_claimed =
            |pod: &usize| call.answered.contains(pod) || call.running.iter().any(|(it, _)| it == pod);
        call.seen = free.into_iter().filter(|pod| !is_claimed(pod)).collect();
        let queued =
            call.ticket.and_then(|ticket| stock.queue.shares(&self.spec, stock.free).get(&ticket).copied());
        let (wanted, resumed) = (call.acquire.wanted(), call.acquire.progress().resumed);
        let share = |(_, spec)| {
            queued.unwrap_or_else(|| stock.share_of_newcomer(&call.request, spec, wanted, resumed))
        };
        Outcome::Read(Outlook {
            share: stock.admit(&call.request, seconds(60)).map(share),
            is_fresh: true,
            is_partial: false,
            is_queued: queued.is_some(),
            others_probe: false,
            is_limited: self.spec.max_per_caller.is_some(),
        })
    }

    fn commit(&mut self, index: usize, free: usize) -> Outcome {
        let call = &self.calls[index];
        let (request, answered) = (call.request.clone(), call.answered.clone());
        assert!(answered.len() >= call.acquire.wanted().min, "it proposes too few");
        let lease =
            request.draft(String::new(), (&ready("a", "a", START), 0), &self.spec, None, START).unwrap();
        let proposal = Proposal {
            request: request.clone(),
            pool_uid: String::new(),
            generation: 1,
            drafts: vec![Draft { lease, version: 1 }; answered.len()],
            progress: call.acquire.progress(),
            ticket: call.ticket,
            max_staleness: seconds(60),
            trace: String::new(),
        };
        let findings = Findings {
            key_taken: !self.by_key(&request).is_empty(),
            usage: self.rows.usage[&request.holder],
            usable: answered.iter().map(|pod| self.pods[*pod].1 == Slot::Free).collect(),
        };
        let mut decision = decide(&self.spec, free, self.rows.queue(), &[(&proposal, findings)]);
        let pods = match decision.outcomes.remove(0) {
            Ok(award) => Vec::from_iter(award.drafts.into_iter().map(|at| answered[at])),
            Err(Loss::PodsTaken(taken)) => {
                self.calls[index].answered.retain(|pod| taken.iter().all(|at| answered[*at] != *pod));
                return Outcome::LostPods(taken.len());
            }
            Err(Loss::KeyTaken) => return Outcome::Lost(Setback::KeyTaken),
            Err(Loss::NotItsTurn) => return Outcome::Lost(Setback::NotItsTurn),
            Err(Loss::OverLimit) => return Outcome::Lost(Setback::OverLimit),
            Err(loss) => unreachable!("only Postgres finds {loss:?}"),
        };
        assert!(
            request.priority == Priority::Normal || free - pods.len() >= self.spec.reserve as usize,
            "the reserve was taken"
        );
        for pod in &pods {
            assert!(
                matches!(self.pods[*pod], (Nature::Sound | Nature::RefusesHook, Slot::Free)),
                "a bad pod is granted"
            );
            self.pods[*pod].1 = if self.has_hook { Slot::Reserved(index) } else { Slot::Leased(index) };
        }
        let limit = self.spec.max_per_caller.map_or(usize::MAX, |limit| limit as usize);
        assert!(
            self.held_by(|other| other.holder == request.holder).len() <= limit,
            "a caller is over its limit"
        );
        let keyed = self.by_key(&request);
        assert!(keyed.iter().all(|slot| *slot == keyed[0]), "a key names the leases of two calls");
        self.rows.waiters.retain(|ticket, (holder, waiter)| {
            let is_twin = waiter.key.is_some()
                && (&*holder, &waiter.key, waiter.batch) == (&request.holder, &request.key, request.batch);
            Some(*ticket) != proposal.ticket && !is_twin
        });
        self.rows.note_served(&request.holder, &decision.passed_over);
        self.calls[index].new = pods;
        if self.has_hook { Outcome::Reserved } else { Outcome::Granted }
    }

    fn call_hooks(&mut self, index: usize) -> Outcome {
        let mut failed = std::mem::take(&mut self.calls[index].new);
        failed.retain(|pod| self.pods[*pod].0 == Nature::RefusesHook);
        failed.iter().for_each(|pod| self.pods[*pod].1 = Slot::Retired);
        let prepared = self.pods_that_are(Slot::Reserved(index));
        if prepared.len() < self.calls[index].request.size.min {
            return Outcome::HooksFailed {
                pods: failed.len(),
                prepared: prepared.len(),
                took: Duration::ZERO,
            };
        }
        prepared.into_iter().for_each(|pod| self.pods[pod].1 = Slot::Leased(index));
        Outcome::Granted
    }
}
