//! No copy can be read by someone who could not read its original.

use crate::Site;

#[test]
fn private_inputs_are_private_on_scratch_and_in_the_record() {
    let site = Site::new();
    site.write("data/keys/open", "1");
    site.write("data/token", "2");
    site.chmod("data/keys", 0o700);
    site.chmod("data/token", 0o600);
    let mirror = site.stage("n1", &["data"]);
    assert_eq!(
        ["n1/input/data/keys", "n1/input/data/token"].map(|name| site.mode(name)),
        [0o700, 0o600]
    );

    site.write("n1/input/data/keys/new", "3");
    site.write("n1/input/data/token", "4");
    site.link("n1/output/key", "../input/data/keys/open");
    site.save(mirror);
    let copies = ["changed/data/keys", "changed/data/token", "saved/key"];
    assert_eq!(copies.map(|name| site.mode(name)), [0o700, 0o600, 0o600]);
}

#[test]
fn what_becomes_private_after_it_was_copied_becomes_private_in_the_record() {
    let site = Site::new();
    let mut mirror = site.mirror("n1");
    site.write("n1/output/d/a", "1");
    site.write("n1/output/b", "2");
    crate::let_the_clock_tick();
    mirror.copy_changes().unwrap();
    site.chmod("n1/output/d", 0o700);
    site.chmod("n1/output/b", 0o600);
    mirror.copy_changes().unwrap();
    assert_eq!(["saved/d", "saved/b"].map(|name| site.mode(name)), [0o700, 0o600]);
}

#[test]
fn a_shared_folder_is_private_if_it_is_on_any_node() {
    let site = Site::new();
    site.write("n1/output/d/a", "1");
    site.write("n2/output/d/secret", "2");
    site.chmod("n2/output/d", 0o700);
    site.finish([site.mirror("n1"), site.mirror("n2")], rankwise_staging::DeletedFiles::Remove);
    assert_eq!(site.mode("saved/d"), 0o700);
}

/// Makes a file readable for its owner and one other user. Its mode then reads 640.
fn share_with_one_user(site: &Site, name: &str) {
    const VERSION: u32 = 2;
    let [owner, user, group, mask, others] = [0x01_u16, 0x02, 0x04, 0x10, 0x20];
    let mut list = VERSION.to_le_bytes().to_vec();
    for (tag, permissions) in [(owner, 6_u16), (user, 4), (group, 0), (mask, 4), (others, 0)] {
        list.extend([tag.to_le_bytes(), permissions.to_le_bytes()].concat());
        list.extend(rustix::process::getuid().as_raw().to_le_bytes());
    }
    let flags = rustix::fs::XattrFlags::empty();
    rustix::fs::setxattr(site.at(name), "system.posix_acl_access", &list, flags).unwrap();
    assert_eq!(site.mode(name), 0o640);
}

#[test]
#[ignore = "needs a file system with access control lists"]
fn a_file_for_chosen_readers_is_not_opened_to_the_records_group() {
    let site = Site::new();
    site.write("data/licensed", "1");
    site.chmod("data/licensed", 0o640);
    let mirror = site.stage("n1", &["data"]);
    site.link("n1/output/licensed", "../input/data/licensed");
    site.write("n1/output/listed", "2");
    share_with_one_user(&site, "n1/output/listed");
    site.save(mirror);
    assert_eq!(["saved/licensed", "saved/listed"].map(|name| site.mode(name)), [0o600; 2]);
}
