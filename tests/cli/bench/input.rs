//! Requests that cannot be met.

use super::{Ran, SMALL};

#[test]
fn a_bad_argument_is_refused_by_name_and_nothing_is_measured() {
    let mut transcript = String::new();
    for arguments in [
        "streem",
        "--device cuda:0",
        "--device opencl:7",
        "--device gpu",
        "--device 7",
        "--device cpu,cuda:9",
        "--size 5",
        "--passes 0",
        "--elements 0",
        "--elements 18446744073709551615",
        "--custom-size 0,5",
        "--custom-size 4294967296,4294967296",
        "--num-iters 0",
        "--weight-center nan",
        "--halo-val inf",
        "--lsize 1000,1",
        "--val-threshold inf",
        "--precision f128",
        "stream --input in.jpg",
        "transpose --output out.png",
        "stencil2d --msize 2,3",
    ] {
        let ran = Ran::with(arguments);
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(2), ""), "{ran:?}");
        let message = match ran.stderr.split_once("cpu (") {
            Some((start, _model)) => format!("{start}cpu (MODEL)"),
            None => ran.stderr.replace("For more information, try '--help'.", ""),
        };
        transcript += &format!("$ rankwise bench {arguments}\n{}\n\n", message.trim_end());
    }
    insta::assert_snapshot!("bad_arguments", transcript);
}

#[test]
fn a_size_that_does_not_fit_gets_one_line_and_the_other_benchmarks_run() {
    for too_large in [
        "stream --elements 1099511627776",
        "gemm --custom-size 1048576",
        "stencil2d --custom-size 1048576",
    ] {
        let ran = Ran::with(&format!("flops {too_large} --precision f64 --quick --json"));
        assert_eq!(ran.code, Some(2));
        assert!(
            matches!(ran.complaints()[..], [line] if line.contains("TiB of memory, and")),
            "{ran:?}"
        );
        assert_eq!(ran.column("results", "metric"), ["fma-f64"]);
    }
}

#[test]
fn what_the_cpu_cannot_do_is_reported_and_fails_only_if_nothing_else_was_measured() {
    let ran = Ran::with(&format!("bus gemm --precision f32,bf16 {SMALL} --json"));
    assert_eq!(ran.code, Some(0));
    assert_eq!(ran.column("findings", "subject"), ["cpu bus", "cpu gemm bf16"]);

    let ran = Ran::with("bus --json");
    assert_eq!(ran.code, Some(1));
    assert_eq!(ran.column("findings", "code"), ["unsupported", "nothing-measured"]);
}
