use super::*;

/// A pool whose plans are carried out on rows in memory.
pub struct Model {
    pub pool: Pool,
    pub pods: Vec<Pod>,
    pub waiting: usize,
    pub now: Time,
}

impl Model {
    pub fn new(spec: PoolSpec, pods: Vec<Pod>) -> Model {
        Model { pool: pool(spec), pods, waiting: 0, now: START }
    }

    pub fn spec(&mut self) -> &mut PoolSpec {
        self.pool.spec.as_mut().unwrap()
    }

    pub fn state(&self) -> PoolState {
        let revision = &self.pool.spec.as_ref().unwrap().revision;
        PoolState {
            pool: self.pool.clone(),
            pods: self.pods.iter().filter(|pod| pod.state != PodState::Gone).cloned().collect(),
            failures: self
                .pods
                .iter()
                .filter(|pod| pod.failed_at().is_some_and(|at| self.now < at + backoff::MEMORY))
                .cloned()
                .collect(),
            proved_at: self
                .pods
                .iter()
                .filter(|pod| pod.revision == *revision)
                .filter_map(Pod::proved_at)
                .max(),
            spare_fronts: Vec::new(),
            waiting: self.waiting,
            now: self.now,
        }
    }

    /// Returns how many pods it created, and the names of those that it retired.
    pub fn plan(&mut self) -> (usize, Vec<String>) {
        let (plan, mut retired) = (plan::plan(&self.state()), Vec::new());
        for (name, fact) in plan.facts {
            let pod = self.pods.iter_mut().find(|pod| pod.name == name).unwrap();
            *pod = after(pod, &[fact], self.now);
            retired.extend((!pod.is_live()).then_some(name));
        }
        for _ in 0..plan.create {
            let spec = self.pool.spec.as_ref().unwrap();
            self.pods.push(Pod::requested(&self.pool, spec, format!("n{}", self.pods.len()), self.now));
        }
        (plan.create, retired)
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
