use super::*;

/// A pool whose plans are carried out on rows in memory.
pub struct Model {
    pub pool: Pool,
    pub pods: Vec<Pod>,
    pub waiting: usize,
    pub now: Time,
    /// The last spec that proved to work, and the refusal of a dry run.
    pub proven: Option<PoolSpec>,
    pub refusal: Option<Cause>,
}

impl Model {
    pub fn new(spec: PoolSpec, pods: Vec<Pod>) -> Model {
        Model { pool: pool(spec), pods, waiting: 0, now: START, proven: None, refusal: None }
    }

    pub fn spec(&mut self) -> &mut PoolSpec {
        self.pool.spec.as_mut().unwrap()
    }

    pub fn state(&self) -> PoolState {
        let revision = &self.pool.spec.as_ref().unwrap().revision;
        let of = |revision: &str| {
            let revision = revision.to_owned();
            self.pods.iter().filter(move |pod| pod.revision == revision)
        };
        let proved_at = |revision: &str| of(revision).filter_map(Pod::proved_at).max();
        let fallback =
            self.proven.clone().filter(|spec| spec.revision != *revision && proved_at(revision).is_none());
        let mut state = PoolState {
            pool: self.pool.clone(),
            pods: self.pods.iter().filter(|pod| pod.state != PodState::Gone).cloned().collect(),
            counted: tally::Tally::default(),
            failures: self
                .pods
                .iter()
                .filter(|pod| pod.failed_at().is_some_and(|at| self.now < at + backoff::MEMORY))
                .cloned()
                .collect(),
            proved_at: proved_at(revision),
            fallback: fallback.map(|spec| Fallback {
                proved_at: proved_at(&spec.revision),
                failed_trial: of(revision)
                    .filter(|pod| pod.failed_at().is_some())
                    .max_by_key(|pod| pod.failed_at())
                    .cloned(),
                spec,
            }),
            confirmed: true,
            view_is_fresh: true,
            refusal: self.refusal.clone(),
            past: Past::default(),
            spare_services: Vec::new(),
            waiting: self.waiting,
            target: None,
            now: self.now,
        };
        let started = state.revisions_to_compare().into_iter().flat_map(|revision| {
            of(revision).filter(|pod| pod.proved_at().is_some()).rev().take(Past::STARTS).cloned()
        });
        state.past.started = started.collect();
        state
    }

    /// Returns how many pods it created, and the names of those that it retired.
    pub fn plan(&mut self) -> (usize, Vec<String>) {
        self.plan_by(self.state())
    }

    pub fn plan_by(&mut self, state: PoolState) -> (usize, Vec<String>) {
        if state.proved_at.is_some() {
            self.proven = self.pool.spec.clone();
        }
        let (plan, mut retired) = (plan::plan(&state), Vec::new());
        for (name, fact) in plan.facts {
            let pod = self.pods.iter_mut().find(|pod| pod.name == name).unwrap();
            *pod = after(pod, &[fact], self.now);
            retired.extend((!pod.is_live()).then_some(name));
        }
        let trial = self.pool.spec.clone().filter(|_| plan.trial);
        for spec in std::iter::repeat_n(state.serving().unwrap(), plan.create).chain(trial) {
            self.pods.push(Pod::requested(&self.pool, &spec, format!("n{}", self.pods.len()), self.now));
        }
        self.pool.status = status::status(&self.state());
        (plan.create + usize::from(plan.trial), retired)
    }

    pub fn change(&mut self, state: PodState, change: impl Fn(&Pod, Time) -> Pod) {
        self.pods.iter_mut().filter(|pod| pod.state == state).for_each(|pod| *pod = change(pod, self.now));
    }

    pub fn start_all(&mut self) {
        self.change(PodState::Requested, |pod, now| started(pod, "a", now));
    }

    pub fn reject_all(&mut self) {
        self.change(PodState::Requested, |pod, now| after(pod, &[observed(rejected(2))], now));
    }

    pub fn delete_all(&mut self) {
        self.change(PodState::Retired, |pod, now| {
            after(pod, &[Fact::Vanished { uid: pod.uid().unwrap_or_default().into() }], now)
        });
    }

    pub fn pass(&mut self, span: Duration) {
        self.now = self.now + span;
    }
}
