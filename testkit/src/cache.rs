//! Results that take long to make and do not depend on our code.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// The folder `key` under `$BACKPATCH_CACHE`, or else under target/cache. The first caller
/// fills it with `make`, while the others wait.
pub fn cached(key: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let root = std::env::var_os("BACKPATCH_CACHE").map_or(crate::repository().join("target/cache"), PathBuf::from);
    let folder = root.join(key);
    fs::create_dir_all(&folder).unwrap();
    let done = folder.join(".done");
    let lock = File::create(folder.join(".lock")).unwrap();
    lock.lock().unwrap();
    if !done.exists() {
        make(&folder);
        fs::write(done, "").unwrap();
    }
    folder
}
