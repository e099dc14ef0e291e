//! Stacks in each language, through each way of sampling.

use std::path::Path;

use super::{RATE, assert_has_lines, with_corpus};
use crate::cluster::Cluster;
use crate::jobs::Project;

/// Each program computes in `spin`, and then sleeps in `nap`, for 0.6 s of CPU time and wall time.
const C: &str = "#include <time.h>
#include <unistd.h>
__attribute__((noinline)) int spin(void) { while (clock() < 600000) for (volatile int i = 0; i < 99999; i++) {} return 0; }
__attribute__((noinline)) int nap(void) { volatile char stale[3000]; return stale[0] = usleep(600000); }
int main(void) {
    return spin() + nap() + 0 * getpid();
}";

const PYTHON: &str = "import threading, time
def spin(secret):
    start = time.thread_time()
    while time.thread_time() - start < 0.6: sum(range(9999))
class Träge:
    def nap(self):
        time.sleep(0.6)
spin('hunter2')
Träge().nap()
thread = threading.Thread(target=spin, args=['hunter2']); thread.start(); thread.join()
";

const RUST: &str = "fn nap() {
    std::thread::sleep(std::time::Duration::from_secs(2));
}
fn main() {
    nap();
}";

fn folded(project: &Project, command: &str) -> String {
    project.ok(&format!("{RATE}; {command} && rankwise report --folded"))
}

fn watch_and_report(project: &Project, command: &str) -> String {
    project.ok(&format!("{RATE}; rankwise watch -- {command}"));
    project.ok("rankwise report")
}

fn lists_place(report: &str, category: &str, place: &str) -> bool {
    report.lines().any(|line| line.contains(category) && line.ends_with(place))
}

/// Writes `a.c`, whose line 3 calls into `work.c` and waits there for a thread that runs `body`.
fn write_program_that_joins_a_thread(project: &Project, body: &str) {
    project.write("a.c", "void work(void);\nint main(void) {\n work();\n}").write(
        "work.c",
        &format!(
            "#include <pthread.h>\n#include <time.h>\n#include <unistd.h>
            static void *run(void *_) {{ {body} }}
            void work(void) {{ pthread_t it; pthread_create(&it, 0, run, 0); pthread_join(it, 0); }}"
        ),
    );
}

#[test]
fn a_blocked_rust_program_under_a_script_has_its_line() {
    let project = Project::here("");
    let rustc = Path::new(env!("CARGO")).with_file_name("rustc");
    project.write("nap.rs", RUST).ok(&format!("'{}' -g nap.rs", rustc.display()));
    let stacks = folded(&project, "rankwise watch -- sh -c './nap; true'");
    assert_has_lines(&stacks, &["nap::main (nap.rs:5);nap::nap (nap.rs:2);"]);
    assert_has_lines(&project.ok("rankwise report"), &["other-wait", "from nap::nap (nap.rs:2)"]);
}

#[test]
#[ignore = "needs a C compiler and root"]
fn running_and_blocked_threads_have_their_stacks_through_perf_events_and_through_ptrace() {
    let project = with_corpus(None);
    project.write("a.c", C).ok("cc deny.c -o bin/deny");
    for flags in ["-O0 -g", "-O2 -g -gz"] {
        for method in ["nobody deny ptrace", "nobody deny perf"] {
            let stacks =
                folded(&project, &format!("cc -w {flags} a.c; {method} rankwise watch -- ./a.out"));
            assert_has_lines(
                &stacks,
                &["rank 0;main (a.c:6);spin (a.c:3) ", "rank 0;main (a.c:6);nap (a.c:4);usleep"],
            );
        }
    }
    let stacks = folded(&project, "cc -w -O2 a.c; rankwise watch -- ./a.out");
    assert_has_lines(&stacks, &["main (a.out);spin (a.out) "]);
    let stacks = folded(&project, "strip a.out; rankwise watch -- ./a.out");
    assert_has_lines(&stacks, &["rank 0;0x", " (a.out);usleep"]);
}

#[test]
#[ignore = "needs a C compiler and root"]
fn time_in_the_kernel_has_its_line_for_a_user_who_is_not_root() {
    let project = with_corpus(None);
    project.write(
        "a.c",
        "#include <stdio.h>\n#include <time.h>\nchar data[1 << 26];\nint main(void) {
        for (FILE *file = tmpfile(); clock() < 1000000; rewind(file))
            fwrite(data, 1, sizeof data, file);\n}",
    );
    project.ok(&format!("{RATE}; cc -g a.c; nobody rankwise watch -- ./a.out"));
    assert_has_lines(&project.ok("rankwise report"), &["file-io   fwrite, from main (a.c:6)"]);
}

#[test]
#[ignore = "needs a C compiler, Python and root"]
fn what_the_system_refuses_is_said_once_and_the_rest_is_still_there() {
    let project = with_corpus(None);
    project.write("a.c", C).write("a.py", PYTHON).ok("cc deny.c -o bin/deny; cc -w -g a.c");
    let ran = project.sh(&format!(
        "{RATE}; deny perf,ptrace rankwise run --no-bind -n 2 --launcher torch -- ./a.out"
    ));
    assert_eq!(ran.stderr.matches("[not-profiled]").count(), 1, "{ran:?}");
    assert_has_lines(
        &ran.stderr,
        &[
            "no native stacks of running threads, because perf events were refused",
            "ptrace was refused",
            "nap (a.c:4)",
        ],
    );
    assert_has_lines(
        &folded(&project, "deny perf,ptrace rankwise watch -- python3 a.py"),
        &["spin (a.py:4)"],
    );

    let ran =
        project.sh(&format!("{RATE}; deny perf,ptrace,read rankwise watch --json -- ./a.out"));
    assert_has_lines(&ran.stderr, &["and no Python stacks", "memory cannot be read"]);
    assert!(ran.shares("compute")[0] > 0.05 && ran.shares("other-wait")[0] > 0.05, "{ran:?}");
}

#[test]
#[ignore = "needs several versions of Python"]
fn each_version_of_python_has_its_lines_and_no_value_is_recorded() {
    let project = Project::here("");
    project.write("a.py", PYTHON);
    let pythons = std::env::var("RANKWISE_TEST_PYTHONS").expect("RANKWISE_TEST_PYTHONS is set");
    for python in pythons.split(':') {
        let stacks = folded(&project, &format!("rankwise watch -- '{python}' a.py"));
        assert_has_lines(
            &stacks,
            &["<module> (a.py:8);spin (a.py:4)", "nap (a.py:7);", "(threading.py);spin (a.py:4)"],
        );
        assert_eq!(project.sh("grep -r hunter2 rankwise-runs").code, Some(1));
    }
}

#[test]
#[ignore = "needs Python"]
fn a_librarys_work_in_a_pool_has_the_line_that_waits_for_it() {
    let project = Project::here("");
    project.write(
        "a.py",
        "import hashlib, multiprocessing
if __name__ == '__main__':
    pool = multiprocessing.get_context('spawn').Pool(1)
    pool.apply(hashlib.pbkdf2_hmac, ('sha256', b'a', b'b', 5_000_000))",
    );
    let report = watch_and_report(&project, "/usr/bin/python3 a.py");
    assert!(lists_place(&report, "compute", "<module> (a.py:4)"), "{report}");
}

#[test]
#[ignore = "needs a C compiler"]
fn the_thread_of_a_library_that_hides_its_symbols_has_the_line_that_waits_for_it() {
    let project = Project::here("");
    write_program_that_joins_a_thread(
        &project,
        "while (clock() < 2000000) for (int i = 0; i < 99999; i++) {}",
    );
    project.ok("mkdir -p site-packages/jaxlib; library=site-packages/jaxlib/libwork.so
        cc -s -shared -fPIC work.c -o $library; cc -g a.c $library");
    let report = watch_and_report(&project, "./a.out");
    assert!(lists_place(&report, "compute", "main (a.c:3)"), "{report}");
}

#[test]
#[ignore = "needs a C compiler"]
fn a_wait_in_jax_is_for_the_gpu_only_if_its_plugin_and_the_driver_are_loaded() {
    let project = Project::here("");
    write_program_that_joins_a_thread(&project, "sleep(2);");
    project.ok("mkdir -p site-packages/jaxlib; cd site-packages/jaxlib
        for name in libjax_common.so xla_cuda_plugin.so libcuda.so.1; do
            cc -s -shared -fPIC ../../work.c -o $name
        done");
    for (libraries, category) in [
        ("{libjax_common.so,xla_cuda_plugin.so}", "other-wait"),
        ("{libjax_common.so,xla_cuda_plugin.so,libcuda.so.1}", "gpu-wait"),
    ] {
        project.ok(&format!("cc -g a.c -Wl,--no-as-needed site-packages/jaxlib/{libraries}"));
        let report = watch_and_report(&project, "./a.out");
        assert!(lists_place(&report, category, "main (a.c:3)"), "{report}");
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn a_launch_in_jax_is_a_copy_while_any_thread_of_its_pool_copies() {
    let project = Project::here("");
    project.write("a.c", "void call(int);\nint main(void) {\n call(0);\n call(1);\n}");
    project.write("runtime.c", "void launch(int); void call(int copies) { launch(copies); }");
    project.write(
        "plugin.c",
        "#include <pthread.h>\n#include <semaphore.h>\n#include <string.h>\n#include <time.h>
        static char from[1 << 24], to[1 << 24];
        static sem_t turn[16], done;
        static int copies;
        static void *work(void *own_turn) {
            for (; !sem_wait(own_turn); sem_post(&done))
                for (clock_t end = clock() + 10000; clock() < end;)
                    if (copies) memcpy(to, from, sizeof to); else for (int i = 0; i < 99999; i++) {}
        }
        __attribute__((constructor)) static void start_pool(void) {
            pthread_t thread;
            for (int i = 0; i < 16; i++) pthread_create(&thread, 0, work, turn + i);
        }
        void launch(int has_host_arguments) {
            copies = has_host_arguments;
            for (int i = 0; i < 200; i++) sem_post(turn + i % 16), sem_wait(&done);
        }",
    );
    project.ok("mkdir -p site-packages/jaxlib; cd site-packages/jaxlib
        library() { cc -s -shared -fPIC -fno-builtin $1 -o $2; }
        library ../../runtime.c libjax_common.so; library ../../plugin.c xla_cuda_plugin.so
        library '-x c /dev/null' libcuda.so.1");
    project.ok("cc -g a.c -Wl,--no-as-needed site-packages/jaxlib/*");
    let report = watch_and_report(&project, "./a.out");
    assert!(lists_place(&report, "gpu-launch", "main (a.c:3)"), "{report}");
    assert!(!lists_place(&report, "gpu-copy", "main (a.c:3)"), "{report}");
    assert!(lists_place(&report, "gpu-copy", "main (a.c:4)"), "{report}");
}

#[test]
#[ignore = "needs Slurm, Apptainer and Python"]
fn a_program_inside_apptainer_has_its_stacks() {
    Cluster::plain(|cluster| {
        let project = with_corpus(Some(cluster));
        // The image borrows this machine's libraries, and has the programs where the host has none.
        project.write("image/inside/a.c", C).write("image/inside/a.py", PYTHON).ok(
            "cd image; mkdir -p .singularity.d/env dev etc proc sys tmp var/tmp usr; touch etc/{passwd,group}
             ln -s usr/bin usr/lib usr/lib64 .; cd inside; cc -w -g a.c",
        );
        let exec = "nobody rankwise watch -- apptainer exec --pid --no-home --bind /usr image";
        let stacks = folded(
            &project,
            &format!("{exec} sh -c '/inside/a.out; /usr/bin/python3 /inside/a.py'"),
        );
        assert_has_lines(
            &stacks,
            &["spin (a.c:3)", "nap (a.c:4)", "spin (a.py:4)", "nap (a.py:7)"],
        );
    });
}
