//! The build checks each query against the types that `make queries` recorded. This checks those against the schema.

use serde_json::Value;
use sqlx::{AssertSqlSafe, Column, Executor, SqlSafeStr, Statement};

use crate::bed::Bed;

#[tokio::test]
async fn every_recorded_query_has_its_types_in_the_schema_of_today() {
    let mut db = Bed::new().await.connect().await;
    let files = Vec::from_iter(std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.sqlx")).unwrap());
    assert!(!files.is_empty());
    for file in files {
        let recorded: Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let (query, types) = (recorded["query"].as_str().unwrap(), &recorded["describe"]);
        let prepared = db.prepare(AssertSqlSafe(query.to_owned()).into_sql_str()).await;
        let prepared = prepared.unwrap_or_else(|error| panic!("{error}, in {query}"));
        let columns = prepared.columns().iter().map(|column| serde_json::json!(column.type_info()));
        let recorded_columns =
            types["columns"].as_array().unwrap().iter().map(|column| column["type_info"].clone());
        assert_eq!(Vec::from_iter(columns), Vec::from_iter(recorded_columns), "run `make queries`: {query}");
        let parameters = serde_json::json!(prepared.parameters().and_then(|types| types.left()));
        assert_eq!(parameters, types["parameters"]["Left"], "run `make queries`: {query}");
    }
}
