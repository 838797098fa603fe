fn main() {
    // The compiler notices a change to an embedded file, but not a new file.
    println!("cargo::rerun-if-changed=files");
}
