//! What has to be looked at again when an object changes.

use crate::claims::ClaimKey;
use crate::mirror::{Change, Mirror};
use crate::object::{Kind, Object};
use crate::rules::life::{self, Stage};
use crate::rules::{keys, pool, spare};
use crate::sandboxes::SandboxKey;
use crate::upkeep::Key;

pub enum Chore {
    Claim(ClaimKey),
    Sandbox(SandboxKey),
    Other(Key),
}

pub fn chores(&Change { kind, ref object, is_new_spec }: &Change, mirror: &Mirror) -> Vec<Chore> {
    let namespace = object.namespace();
    let reconcile =
        |kind, name: &str| Chore::Other(Key { kind, namespace: namespace.into(), name: name.into() });
    let sandbox = |name: &str| Chore::Sandbox(SandboxKey { namespace: namespace.into(), name: name.into() });
    let pools_of = |template: &str| {
        let mut pools = mirror.within(Kind::Pool, namespace);
        pools.retain(|pool| pool::template_of(pool) == template);
        pools
    };
    let unbound_claims_on = |pools: &[Object]| {
        let mut claims = if is_new_spec { mirror.within(Kind::Claim, namespace) } else { Vec::new() };
        claims.retain(|claim| life::stage(claim) == Stage::Unbound);
        claims.retain(|claim| pools.iter().any(|pool| pool.name() == life::pool_of(claim)));
        claims.into_iter().map(|claim| Chore::Claim(ClaimKey::of(&claim)))
    };
    let mut chores = Vec::new();
    match kind {
        Kind::Template => {
            let pools = pools_of(object.name());
            chores.push(reconcile(kind, object.name()));
            chores.extend(pools.iter().map(|pool| reconcile(Kind::Pool, pool.name())));
            chores.extend(unbound_claims_on(&pools));
        }
        Kind::Pool => {
            chores
                .extend([reconcile(kind, object.name()), reconcile(Kind::WarmPool, &pool::name_for(object))]);
            chores.extend(unbound_claims_on(std::slice::from_ref(object)));
        }
        Kind::Claim => {
            chores.push(Chore::Claim(ClaimKey::of(object)));
            chores.push(reconcile(Kind::WarmPool, &pool::name_for(object)));
            chores.extend(
                mirror.tagged(Kind::Sandbox, namespace, object.uid()).iter().map(|it| sandbox(it.name())),
            );
        }
        Kind::Sandbox => {
            chores.push(sandbox(object.name()));
            let heir = object.owner(Kind::Pool).filter(|_| !spare::is_pooled(object));
            chores.extend(heir.map(|(pool, _)| reconcile(Kind::Pool, pool)));
            if let Some((name, uid)) = object.owner(Kind::Claim) {
                chores.push(Chore::Claim(ClaimKey {
                    namespace: namespace.into(),
                    name: name.into(),
                    uid: uid.into(),
                }));
            }
            if is_new_spec {
                chores.push(reconcile(Kind::WarmPool, object.annotation(keys::WARM_POOL)));
            }
        }
        Kind::WarmPool => {
            chores.push(reconcile(kind, object.name()));
            if let Some((Kind::Pool, name)) = pool::source_of(object) {
                chores.push(reconcile(Kind::Pool, name));
            }
        }
        Kind::Policy | Kind::Budget => {
            chores.extend(object.owner(Kind::Template).map(|(name, _)| reconcile(Kind::Template, name)));
            let warm_pools = if is_new_spec { mirror.within(Kind::WarmPool, namespace) } else { Vec::new() };
            chores.extend(warm_pools.iter().map(|pool| reconcile(Kind::WarmPool, pool.name())));
        }
        Kind::Pod | Kind::PoolPod | Kind::Service | Kind::Volume => {
            chores.push(sandbox(object.owner(Kind::Sandbox).map_or(object.name(), |(name, _)| name)));
        }
        Kind::Event => {}
    }
    chores
}
