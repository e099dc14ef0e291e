//! Several nodes copy into one directory.

use std::fs;

use rankwise_staging::{DeletedFiles, NameClash};

use crate::Site;

#[test]
fn a_name_that_two_nodes_use_is_two_files_whatever_kind_each_is() {
    let site = Site::new();
    for (name, text) in [
        ("n1/output/d/a.txt", "1"),
        ("n2/output/d/a.txt", "2"),
        ("n1/output/x", "3"),
        ("n2/output/x/y", "4"),
        ("n1/output/d/a@n2.txt", "5"),
    ] {
        site.write(name, text);
    }
    let clashes = site.finish([site.mirror("n1"), site.mirror("n2")], DeletedFiles::Remove);
    let names =
        ["saved/d/a.txt", "saved/d/a@n2-2.txt", "saved/x", "saved/x@n2/y", "saved/d/a@n2.txt"];
    assert_eq!(names.map(|name| site.read(name)), ["1", "2", "3", "4", "5"]);
    assert_eq!(
        clashes,
        [NameClash { host: "n2".to_owned(), count: 2, example: site.at(names[1]) }]
    );
}

#[test]
fn a_name_that_its_first_user_has_deleted_goes_to_the_file_that_remains() {
    for (deleted, expected) in [
        (DeletedFiles::Remove, &["result.txt"][..]),
        (DeletedFiles::Keep, &["result.txt", "result@n2.txt"]),
    ] {
        let site = Site::new();
        let mut second = site.mirror("n2");
        site.write("n2/output/result.txt", "111");
        second.copy_changes().unwrap();
        fs::remove_file(site.at("n2/output/result.txt")).unwrap();
        site.write("n1/output/result.txt", "42");
        assert_eq!(site.finish([site.mirror("n1"), second], deleted), []);
        assert_eq!(site.tree("saved"), expected);
        assert_eq!(site.read("saved/result.txt"), "42");
    }
}

#[test]
fn copies_of_deleted_files_go_only_after_a_success_and_only_the_nodes_own() {
    for (deleted, expected) in [
        (DeletedFiles::Remove, &["d", "d/anothers"][..]),
        (DeletedFiles::Keep, &["d", "d/anothers", "d/own"]),
    ] {
        let site = Site::new();
        let mut mirror = site.mirror("n1");
        site.write("n1/output/d/own", "1");
        site.write("saved/d/anothers", "2");
        mirror.copy_changes().unwrap();
        fs::remove_dir_all(site.at("n1/output/d")).unwrap();
        site.finish([mirror], deleted);
        assert_eq!(site.tree("saved"), expected);
    }
}

#[test]
fn a_name_that_changes_its_kind_is_replaced() {
    let site = Site::new();
    let mut mirror = site.mirror("n1");
    site.write("n1/output/a", "old");
    site.write("n1/output/b/part", "old");
    mirror.copy_changes().unwrap();
    fs::remove_dir_all(site.at("n1/output")).unwrap();
    site.write("n1/output/a/part", "new");
    site.write("n1/output/b", "new");
    site.save(mirror);
    assert_eq!(["saved/a/part", "saved/b"].map(|name| site.read(name)), ["new"; 2]);
}
