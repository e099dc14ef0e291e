//! What the program does under `{input}` is saved, and nothing else of it.

use std::fs::{self, File};
use std::time::SystemTime;

use rankwise_staging::Inputs;

use crate::Site;

#[test]
fn only_what_is_new_or_has_other_bytes_is_saved() {
    for site in Site::on_each_file_system() {
        for name in
            ["same", "touched", "rewritten", "deep/edited", "deep/mapped", "deleted", "idle/same"]
        {
            site.write(&format!("data/{name}"), "old");
        }
        site.link("data/link", "same");
        site.write("n1/input/template", "rendered");
        let mut mirror = site.stage("n1", &["data"]);

        File::open(site.at("n1/input/data/touched"))
            .unwrap()
            .set_modified(SystemTime::now())
            .unwrap();
        site.write("n1/input/data/rewritten", "old");
        site.write("n1/input/data/deep/edited", "new");
        site.write("n1/input/data/out/made", "new");
        fs::remove_file(site.at("n1/input/data/deleted")).unwrap();
        let mut mapped = site.map("n1/input/data/deep/mapped");
        // After this read, tmpfs does not notice the store.
        assert_eq!(&*mapped, b"old");
        mapped.copy_from_slice(b"new");
        mirror.finish().unwrap();

        let files = ["data/deep/edited", "data/deep/mapped", "data/out/made"];
        assert_eq!(files.map(|name| site.read(&format!("changed/{name}"))), ["new"; 3]);
        assert_eq!(
            site.tree("changed"),
            ["data", "data/deep", files[0], files[1], "data/out", files[2]]
        );
        assert_eq!((mirror.changed_inputs(), &*site.read("data/deep/edited")), (3, "old"));
    }
}

#[test]
fn a_mapped_input_that_was_touched_but_still_equal_in_an_earlier_pass_is_saved() {
    let site = Site::new();
    site.write("state", "old");
    let mut mirror = site.stage("n1", &["state"]);
    let mut mapped = site.map("n1/input/state");
    mapped.copy_from_slice(b"old");
    crate::let_the_clock_tick();
    mirror.copy_changes().unwrap();
    assert!(!site.at("changed").exists());
    mapped.copy_from_slice(b"new");
    site.save(mirror);
    assert_eq!(site.read("changed/state"), "new");
}

#[test]
fn a_program_that_leaves_nothing_under_its_input_gets_no_folder_for_it() {
    let site = Site::new();
    site.write("data/in", "1");
    let mut mirror = site.stage("n1", &["data"]);
    site.write("n1/input/data/temporary", "2");
    mirror.copy_changes().unwrap();
    assert_eq!(site.read("changed/data/temporary"), "2");
    fs::remove_dir_all(site.at("n1/input")).unwrap();
    site.save(mirror);
    assert!(!site.at("changed").exists());
}

#[test]
fn an_interrupt_ends_the_copying_of_a_single_file() {
    let site = Site::new();
    site.write("large", "1");
    site.interrupt.raise();
    let inputs = Inputs::new(&site.at("saved"), &[], &site.interrupt).unwrap();
    assert!(
        inputs
            .copy(&site.at("large"), rankwise_staging::Visibility::Public)
            .unwrap_err()
            .to_string()
            .contains("interrupted")
    );
}
