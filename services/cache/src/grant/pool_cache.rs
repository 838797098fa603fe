use std::sync::Arc;

use super::claims::Claims;
use super::readings::Readings;
use super::refusal::Explanation;
use super::statements::{GrantsAtOnce, GrantsInTurn, Releases};
use crate::batch::Batcher;
use crate::state::State;

/// What a replica's calls on one pool share.
pub struct PoolCache {
    pub readings: Readings,
    pub claims: Arc<Claims>,
    pub explanation: Explanation,
    pub grants_at_once: Arc<Batcher<GrantsAtOnce>>,
    pub grants_in_turn: Arc<Batcher<GrantsInTurn>>,
    pub releases: Arc<Batcher<Releases>>,
}

impl PoolCache {
    pub fn new(state: &Arc<State>) -> PoolCache {
        PoolCache {
            readings: Readings::default(),
            claims: Arc::new(Claims::new()),
            explanation: Explanation::default(),
            grants_at_once: Batcher::new(GrantsAtOnce(state.clone())),
            grants_in_turn: Batcher::new(GrantsInTurn(state.clone())),
            releases: Batcher::new(Releases(state.clone())),
        }
    }
}
