//! Output comes back byte for byte, however it was written.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::{Site, let_the_clock_tick};

/// Changes a file's bytes, and neither its length nor its modification time.
fn overwrite_unseen(site: &Site, name: &str, text: &str) {
    let file = File::options().write(true).open(site.at(name)).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(text.as_bytes(), 0).unwrap();
    file.set_modified(modified).unwrap();
}

#[test]
fn a_store_to_a_mapped_page_that_is_already_dirty_comes_back() {
    for site in Site::on_each_file_system() {
        let mut mirror = site.mirror("n1");
        site.write("n1/output/state", "zeroth");
        fs::hard_link(site.at("n1/output/state"), site.at("n1/output/alias")).unwrap();
        let mut mapped = site.map("n1/output/state");
        mapped.copy_from_slice(b"first!");
        let_the_clock_tick();
        mirror.copy_changes().unwrap();
        assert_eq!((&*site.read("saved/state"), mirror.bytes_to_verify()), ("first!", 6));
        mapped.copy_from_slice(b"final!");
        site.save(mirror);
        assert_eq!(["saved/state", "saved/alias"].map(|name| site.read(name)), ["final!"; 2]);
    }
}

#[test]
fn a_change_is_copied_even_if_it_keeps_the_length_and_the_time_and_comes_at_once() {
    let site = Site::new();
    let mut mirror = site.mirror("n1");
    site.write("n1/output/a", "-");
    for number in 0..10 {
        overwrite_unseen(&site, "n1/output/a", &number.to_string());
        mirror.copy_changes().unwrap();
        assert_eq!(site.read("saved/a"), number.to_string());
    }
}

#[test]
fn a_file_that_has_not_changed_is_copied_once() {
    let site = Site::new();
    let mut mirror = site.mirror("n1");
    site.write("n1/output/a", "1");
    mirror.copy_changes().unwrap();
    // It stays open, so that no later copy can get its inode.
    let first = File::open(site.at("saved/a")).unwrap();
    mirror.copy_changes().unwrap();
    site.save(mirror);
    assert_eq!(site.inode("saved/a"), first.metadata().unwrap().ino());
}

#[test]
fn a_copy_that_was_lost_cut_off_or_altered_is_made_again_before_it_is_confirmed() {
    let site = Site::new();
    let mut mirror = site.mirror("n1");
    for name in ["n1/output/d/a", "n1/output/b", "n1/output/c"] {
        site.write(name, "whole");
    }
    mirror.copy_changes().unwrap();
    let_the_clock_tick();
    fs::remove_dir_all(site.at("saved/d")).unwrap();
    site.write("saved/b", "wh");
    overwrite_unseen(&site, "saved/c", "wrong");
    site.save(mirror);
    assert_eq!(["saved/d/a", "saved/b", "saved/c"].map(|name| site.read(name)), ["whole"; 3]);
}

#[test]
fn modes_times_and_holes_survive() {
    let site = Site::new();
    let mirror = site.mirror("n1");
    site.write("n1/output/tool", "");
    let original = File::options().write(true).open(site.at("n1/output/tool")).unwrap();
    let offsets = [(1 << 29) - 3, (1 << 29) + 20_000, (1 << 30) - 5];
    for offset in offsets {
        original.write_all_at(b"middle", offset).unwrap();
    }
    site.chmod("n1/output/tool", 0o700);
    let modified = original.metadata().unwrap().modified().unwrap();
    site.save(mirror);

    let copy = File::open(site.at("saved/tool")).unwrap();
    for offset in offsets {
        let mut found = [1; 7];
        copy.read_exact_at(&mut found, offset - 1).unwrap();
        assert_eq!(&found, b"\0middle");
    }
    let seen = copy.metadata().unwrap();
    assert_eq!(
        (seen.mode() & 0o777, seen.modified().unwrap(), seen.len()),
        (0o700, modified, (1 << 30) + 1)
    );
    assert!(seen.blocks() < 100);
}

#[test]
fn an_interrupted_copy_confirms_nothing_and_leaves_no_draft() {
    let site = Site::new();
    let mut mirror = site.mirror("n1");
    site.write("n1/output/a", "1");
    site.interrupt.raise();
    assert!(mirror.finish().unwrap_err().to_string().contains("interrupted"));
    assert!(site.tree("saved").is_empty());
}
