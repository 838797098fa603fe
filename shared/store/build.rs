fn main() {
    println!("cargo:rerun-if-changed=../../migrations");
    println!("cargo:rerun-if-env-changed=SQLX_OFFLINE_DIR");
    // Whoever builds warmpod may have its DATABASE_URL set. Only `make queries` is to ask a database.
    if std::env::var_os("SQLX_OFFLINE_DIR").is_none() {
        println!("cargo:rustc-env=SQLX_OFFLINE=true");
    }
}
