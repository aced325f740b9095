fn main() {
    // Migrations are embedded, and cargo does not notice a new file by itself.
    println!("cargo:rerun-if-changed=src/store/migrations");
}
