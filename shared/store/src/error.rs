pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Trying again may help. A write that fails so may still have committed.
    #[error("Postgres is unavailable: {0}")]
    Unavailable(String),
    /// The data is at fault, so the same call will fail again.
    #[error("Postgres refused the data: {0}")]
    Refused(String),
    /// Nothing has changed, and trying again later will help.
    #[error(
        "migration {migration} needs a table that a long transaction is using, such as that of a pg_dump"
    )]
    TableInUse { migration: i64 },
    #[error("{0}")]
    Setup(String),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Error {
        let of_the_data = match &error {
            sqlx::Error::Database(_) => has_code(&error, &["22", "23", "54"]),
            other => matches!(
                other,
                sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) | sqlx::Error::Encode(_)
            ),
        };
        // sqlx's own text ends in a line number of Postgres's source code.
        let text = error.as_database_error().map_or_else(|| error.to_string(), |it| it.message().into());
        if of_the_data { Error::Refused(text) } else { Error::Unavailable(text) }
    }
}

/// Whether the SQLSTATE starts with one of these.
pub(crate) fn has_code(error: &sqlx::Error, prefixes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| prefixes.iter().any(|prefix| code.starts_with(prefix)))
}
