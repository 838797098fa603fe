//! Ends the leases that a change of their pod ends.

use sqlx::PgConnection;
use warmpod_model::Event;

/// Ends the leases of those events that are of a kind that does. Their pods must be locked.
pub(crate) async fn end<'a>(
    db: &mut PgConnection,
    events: impl Iterator<Item = &'a Event>,
) -> sqlx::Result<()> {
    let mut ends = Vec::from_iter(events.filter_map(|event| Some((event, event.ending()?))));
    if ends.is_empty() {
        return Ok(());
    }
    // Rows are locked in the order of their IDs.
    ends.sort_by_key(|(event, _)| &event.lease);
    let query = sqlx::query!(
        "UPDATE leases l SET state = e.state, reason = e.reason, message = e.message, ended_at = now(), slot = NULL
         FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) AS e (id, state, reason, message)
         WHERE l.id = e.id AND l.state IN ('ACTIVE', 'RESERVED')",
        Vec::from_iter(ends.iter().map(|(event, _)| event.lease.as_deref())) as _,
        Vec::from_iter(ends.iter().map(|(_, state)| state.as_str())) as _,
        Vec::from_iter(ends.iter().map(|(event, _)| event.cause.reason.as_str())) as _,
        Vec::from_iter(ends.iter().map(|(event, _)| event.cause.message.as_str())) as _,
    );
    query.execute(db).await.map(drop)
}
