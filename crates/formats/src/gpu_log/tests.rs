use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use rankwise_model::telemetry::Quantity::{self, *};
use rankwise_model::telemetry::{Source, Window};

use crate::item::{Caveat, Item};

/// What was read from a log.
struct Read {
    /// The samples by `host:gpu`.
    windows: BTreeMap<String, Vec<Window>>,
    caveats: Vec<Caveat>,
    problem: Option<String>,
}

impl Read {
    fn of(log: &str) -> Self {
        let (items, problem) = crate::read::items(log);
        let mut read = Self { windows: BTreeMap::new(), caveats: Vec::new(), problem };
        for item in items {
            match item {
                Item::Samples(window) => {
                    let Source::Gpu(gpu) = &window.source else { panic!("{window:?}") };
                    read.windows.entry(format!("{}:{gpu}", window.host)).or_default().push(window);
                }
                Item::Caveat(caveat) => read.caveats.push(caveat),
                other => panic!("{other:?}"),
            }
        }
        read.caveats.dedup();
        read
    }

    fn seconds(&self, gpu: &str) -> f64 {
        rounded(self.windows[gpu].iter().map(|window| window.seconds).sum())
    }

    /// Returns the mean over time.
    fn mean(&self, gpu: &str, quantity: Quantity) -> Option<f64> {
        let given = self.windows[gpu].iter().filter(|window| window.values.contains_key(&quantity));
        let seconds = given.clone().map(|window| window.seconds).sum1::<f64>()?;
        let sum: f64 = given.map(|window| window.values[&quantity].mean * window.seconds).sum();
        Some(rounded(sum / seconds))
    }
}

fn rounded(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

const TIMED: &str = "#Time gpu sm\n#HH:MM:SS Idx %\n";

fn row(second: u32, busy: u32) -> String {
    format!("{:02}:{:02}:{:02} 0 {busy}\n", second / 3600 % 24, second / 60 % 60, second % 60)
}

fn rows(seconds: Range<u32>, interval: usize, busy: u32) -> String {
    seconds.step_by(interval).map(|second| row(second, busy)).collect()
}

/// Returns the seconds and the mean utilization of GPU 0 in a dmon log of these rows.
fn summary(rows: &[&str]) -> (f64, f64) {
    let read = Read::of(&format!("{TIMED}{}", rows.concat()));
    assert_eq!(read.problem, None);
    (read.seconds(":0"), read.mean(":0", BusyPct).unwrap())
}

#[test]
fn columns_go_by_their_headings_and_a_cut_row_costs_only_itself() {
    let read = Read::of(
        "\u{feff}my job\r\n#Time gpu sm new pwr\r\n#HH:MM:SS Idx % x W\r\n23:59:59 1 40 7 -\r\n\r\n00:00:04 1 60 7 300\r\n00:00:09 1 6",
    );
    assert_eq!(read.seconds(":1"), 10.0);
    assert_eq!((read.mean(":1", BusyPct), read.mean(":1", PowerW)), (Some(50.0), Some(300.0)));
    assert_eq!(read.problem.unwrap(), "line 7 has 3 values, but the header has 5 columns");
}

#[test]
fn the_first_row_counts_like_the_others_at_any_interval() {
    assert_eq!(summary(&[&row(0, 90), &rows(300..900, 300, 0)]), (900.0, 30.0));
    let untimed = Read::of("# gpu sm\n0 90\n0 0\n0 0\n");
    assert_eq!((untimed.seconds(":0"), untimed.mean(":0", BusyPct)), (3.0, Some(30.0)));
    assert_eq!(untimed.caveats, [Caveat::NoTimes]);
}

#[test]
fn a_gap_is_given_to_no_row() {
    let after = row(9000, 0) + &rows(9001..9050, 1, 100);
    assert_eq!(summary(&[&rows(0..50, 1, 100), &after]), (100.0, 99.0));
    let day = |date| rows(0..50, 1, 40).lines().map(|row| format!("{date} {row}\n")).join("");
    let read = Read::of(&format!("#Date Time gpu sm\n{}{}", day(20260101), day(20260102)));
    assert_eq!(read.seconds(":0"), 100.0);
}

#[test]
fn appended_recordings_keep_their_own_intervals() {
    let recordings = [&rows(0..100, 1, 100), TIMED, &rows(5000..5300, 60, 0)];
    assert_eq!(summary(&recordings), (400.0, 25.0));
}

#[test]
fn a_row_out_of_order_adds_no_day() {
    assert_eq!(summary(&[&rows(0..50, 1, 100), &row(48, 0), &rows(50..99, 1, 100)]), (99.0, 99.0));
}

#[test]
fn a_log_goes_on_over_midnight_and_the_end_of_summer_time() {
    assert_eq!(summary(&[&rows(86_300..86_400, 1, 100), &rows(0..100, 1, 0)]), (200.0, 50.0));
    let repeated_hour = [&*rows(3600..10_800, 60, 90), &rows(7200..10_800, 60, 0)];
    assert_eq!(summary(&repeated_hour), (10_800.0, 60.0));
}

#[test]
fn two_nodes_in_one_log_weigh_the_same_however_their_clocks_differ() {
    for (interval, offset) in [(1, 0), (1, 7), (10, 1), (1, 3600)] {
        let both = |second| row(second, 100) + &row(second + offset, 0);
        let log: String = (0..3000).step_by(interval).map(both).collect();
        let (_, busy) = summary(&[&log]);
        assert!((busy - 50.0).abs() <= 0.1, "{busy}% at an offset of {offset} s");
    }
}

#[test]
fn labels_keep_nodes_apart() {
    let read = Read::of(" 0: # gpu sm\nn7: # gpu sm\n 0: 0 100\nn7: 0 20\nEpoch: 1 2\n");
    assert_eq!(read.windows.keys().collect_vec(), ["n7:0", "task0:0"]);
    assert_eq!(read.mean("n7:0", BusyPct), Some(20.0));
}

#[test]
fn rows_of_the_same_second_share_it() {
    assert_eq!(summary(&[&rows(0..10, 1, 100), &rows(0..10, 1, 0)]), (10.0, 50.0));
}

#[test]
fn an_impossible_value_costs_only_itself() {
    let read = Read::of(&format!("{TIMED}{}{}{}", row(0, 40), row(1, 250_000), row(2, 40)));
    assert_eq!((read.seconds(":0"), read.mean(":0", BusyPct)), (3.0, Some(40.0)));
    assert_eq!(read.caveats, [Caveat::ImpossibleValue("sm = 250000".to_owned())]);
}

#[test]
fn a_number_that_is_cut_off_is_left_out_and_a_whole_one_needs_no_newline() {
    let log = "# gpu  sm  pclk\n    0  10  1980\n    0  30";
    let cut = Read::of(&format!("{log}  19"));
    assert_eq!((cut.mean(":0", ClockMhz), cut.mean(":0", BusyPct)), (Some(1980.0), Some(20.0)));
    assert_eq!(cut.problem.unwrap(), "line 3 seems to be cut off, so its last value is left out");
    let whole = Read::of(&format!("{log}   210"));
    assert_eq!((whole.mean(":0", ClockMhz), whole.problem), (Some(1095.0), None));
}

#[test]
fn gpm_metrics_are_the_activity_of_sms_tensor_cores_and_dram() {
    let read = Read::of("# gpu gract sm smutil mmaact dram\n0 95 99 70.0 40 20\n");
    let means =
        [BusyPct, SmActivePct, TensorActivePct, DramActivePct].map(|it| read.mean(":0", it));
    assert_eq!(means, [99.0, 70.0, 40.0, 20.0].map(Some));
}

#[test]
fn query_gpu_is_read_with_and_without_units_in_any_order() {
    let logs = [
        "timestamp, uuid, index, utilization.gpu [%], power.draw [W]
         2026/05/04 10:00:00.000, GPU-a, 3, 70 %, 250.50 W
         Epoch 1, loss 0.5
         2026/05/04 10:00:00.200, GPU-a, 3, 90 %, [N/A]",
        "name, power.draw [W], utilization.gpu [%], timestamp, index
         Card, 250.50, 70, 2026/05/04 10:00:00.000, 3
         Card, [Not Supported], 90, 2026/05/04 10:00:00.200, 3",
        "index;timestamp;utilization.gpu [%];power.draw [W]
         3;04.05.2026 10:00:00,000;70%;250,5
         3;04.05.2026 10:00:00,200;90%;",
    ];
    for log in logs {
        let read = Read::of(log);
        let means = [BusyPct, PowerW].map(|quantity| read.mean(":3", quantity));
        assert_eq!((read.seconds(":3"), means), (0.4, [Some(80.0), Some(250.5)]), "{log}");
        assert_eq!((read.caveats, read.problem), (vec![], None));
    }
}

#[test]
fn query_gpu_without_a_column_for_the_gpu_says_so() {
    let read = Read::of(
        "clocks_throttle_reasons.hw_thermal_slowdown, clocks_event_reasons.sw_thermal_slowdown
         Active, Not Active
         Not Active, Not Active",
    );
    assert_eq!(read.mean(":all", ThermalSlowdown), Some(0.5));
    assert!(read.caveats.contains(&Caveat::NoGpuColumn));
}

#[test]
fn dcgm_ratios_become_percentages() {
    let read = Read::of(
        "#Entity   GRACT  TENSO  POWER    PCITX
         ID                      W
         GPU 1     0.750  N/A    410.500  2000000
         GPU-I 4   0.250  0.125  N/A      N/A
         Switch 0  N/A    N/A    N/A      N/A",
    );
    assert_eq!(read.windows.keys().collect_vec(), [":1", ":instance 4"]);
    let means = [BusyPct, TensorActivePct, PowerW, PcieTxMbPerS].map(|it| read.mean(":1", it));
    assert_eq!(means, [Some(75.0), None, Some(410.5), Some(2.0)]);
    assert_eq!(read.mean(":instance 4", TensorActivePct), Some(12.5));
}

#[test]
fn a_programs_own_numbers_between_the_rows_are_no_samples() {
    let program = "Step Temp E_pair E_mol TotEng Press
        0 3 -6.7733681 0 -2.2744931 -3.7033504
        50 1.6842865 -4.8082494 0 -2.2824513 5.5666131
        100 2 5 0 2 6
        1 by 1 by 1 MPI processor grid
        GPU 0 is ready\n";
    for (headings, row) in [
        ("# gpu pwr gtemp mtemp sm mem\n", "0 500 50 50 100 20\n"),
        ("power.draw [W], index\n", "500.00 W, 0\n"),
        ("#Entity POWER\n", "GPU 0 500.000\n"),
    ] {
        let read = Read::of(&format!("{headings}{}{program}{row}", row.repeat(9)));
        assert_eq!(read.windows.keys().collect_vec(), [":0"], "{headings}");
        assert_eq!((read.seconds(":0"), read.mean(":0", PowerW)), (10.0, Some(500.0)));
        assert_eq!(read.problem, None, "{headings}");
    }
}
