//! Links keep their meaning, and never multiply what they name.

use std::fs;
use std::path::Path;

use crate::Site;

#[test]
fn links_in_the_output_still_lead_somewhere_when_scratch_is_gone() {
    let site = Site::new();
    for (name, text) in [("n1/output/d/best", "1"), ("n1/input/made", "2"), ("elsewhere", "3")] {
        site.write(name, text);
    }
    for (name, target) in [
        ("relative", "best".into()),
        ("absolute", site.at("n1/output/d/best")),
        ("beside", "../../input/made".into()),
        ("far", "../../../elsewhere".into()),
        ("up", site.at("n1/output")),
        ("scratch", "../..".into()),
        ("roundabout", "scratch/input/made".into()),
        ("dangling", "none".into()),
    ] {
        site.link(&format!("n1/output/d/{name}"), target);
    }
    site.save(site.mirror("n1"));
    let names = ["relative", "absolute", "beside", "far", "up/d/best", "roundabout"];
    assert_eq!(
        names.map(|name| site.read(&format!("saved/d/{name}"))),
        ["1", "1", "2", "3", "1", "2"]
    );
    assert_eq!(site.at("saved/d/dangling").read_link().unwrap(), Path::new("none"));
    assert_eq!(site.inode("saved/d/beside"), site.inode("saved/d/roundabout"));
}

#[test]
fn an_inputs_links_name_the_same_things_on_scratch() {
    let site = Site::new();
    site.write("cache/blobs/a", "1");
    site.write("cache/model/b", "2");
    site.link("cache/model/outside", "../blobs/a");
    site.link("cache/model/inside", "b");
    site.link("alias", "cache/model");
    site.stage("n1", &["alias"]);
    fs::remove_file(site.at("cache/model/b")).unwrap();
    assert_eq!(
        ["outside", "inside"].map(|name| site.read(&format!("n1/input/alias/{name}"))),
        ["1", "2"]
    );
}

fn stage_cycles(site: &Site) -> rankwise_staging::Mirror<'_> {
    site.write("data/f", "x");
    site.link("data/a/up", "..");
    site.link("data/b/up", "..");
    site.stage("n1", &["data"])
}

#[test]
fn an_input_with_cycles_is_copied_once_however_many_links_lead_to_it() {
    let site = Site::new();
    let mut mirror = stage_cycles(&site);
    site.link("n1/output/data", site.at("n1/input/data"));
    site.link("n1/output/twice", "../input/data");
    mirror.copy_changes().unwrap();
    site.save(mirror);
    assert_eq!(
        site.tree("saved"),
        ["data", "data/a", "data/a/up", "data/b", "data/b/up", "data/f", "twice"]
    );
    assert_eq!(site.read("saved/twice/a/up/b/up/f"), "x");
}

#[test]
fn a_cycle_that_is_entered_from_below_is_copied_once() {
    let site = Site::new();
    let mirror = stage_cycles(&site);
    site.link("n1/output/a", "../input/data/a");
    site.save(mirror);
    assert_eq!(site.tree("saved"), ["a", "a/up", "a/up/a", "a/up/b", "a/up/b/up", "a/up/f"]);
    assert_eq!(site.read("saved/a/up/a/up/b/up/f"), "x");
}

#[test]
fn new_links_under_the_input_copy_neither_the_output_nor_an_unchanged_input() {
    let site = Site::new();
    site.write("mesh", "1");
    let mirror = site.stage("n1", &["mesh"]);
    site.write("n1/output/result", "2");
    site.link("n1/input/fort.10", "mesh");
    site.link("n1/input/out", site.at("n1/output"));
    site.save(mirror);
    assert_eq!(site.tree("changed"), ["fort.10", "out"]);
    assert_eq!(site.read("changed/out/result"), "2");
}

#[test]
fn hard_links_stay_one_file_on_the_way_in_and_on_the_way_back() {
    let site = Site::new();
    let hard_link = |old, new| fs::hard_link(site.at(old), site.at(new)).unwrap();
    site.write("data/d/a", "in");
    hard_link("data/d/a", "data/b");
    hard_link("data/d/a", "c");
    let mut mirror = site.stage("n1", &["data", "c"]);
    let staged = ["data/d/a", "data/b", "c"].map(|name| site.inode(&format!("n1/input/{name}")));
    assert!(staged == [staged[0]; 3] && staged[0] != site.inode("c"));

    site.write("n1/output/d/a", "early");
    hard_link("n1/output/d/a", "n1/output/b");
    mirror.copy_changes().unwrap();
    hard_link("n1/output/b", "n1/output/c");
    site.write("n1/output/c", "late");
    site.save(mirror);
    let saved = ["saved/d/a", "saved/b", "saved/c"].map(|name| site.inode(name));
    assert_eq!((saved, &*site.read("saved/d/a")), ([saved[0]; 3], "late"));
    assert!(!site.at("changed").exists());
}

#[test]
fn a_write_through_a_link_inside_an_input_leaves_the_original_alone() {
    let site = Site::new();
    site.write("data/deck", "original");
    site.link("data/absolute", site.at("data/deck"));
    site.link("data/sub/roundabout", "../../data/deck");
    site.stage("n1", &["data"]);
    for link in ["absolute", "sub/roundabout"] {
        site.write(&format!("n1/input/data/{link}"), link);
        assert_eq!([site.read("data/deck"), site.read("n1/input/data/deck")], ["original", link]);
    }
}

#[test]
fn a_link_that_only_passes_through_scratch_leads_to_its_end() {
    let site = Site::new();
    site.write("weights", "1");
    site.link("data/weights", "../weights");
    let mirror = site.stage("n1", &["data"]);
    site.link("n1/output/weights", site.at("n1/input/data/weights"));
    site.save(mirror);
    assert_eq!(site.read("saved/weights"), "1");
}
