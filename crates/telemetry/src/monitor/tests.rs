//! The monitor's verdicts on a sensor whose answers a test sets.

use std::cell::RefCell;
use std::rc::Rc;

use super::*;
use crate::sensor::GpuProcess;

#[derive(Default)]
struct Answers {
    sample: Sample,
    pids: Option<Vec<u32>>,
    xids: Vec<u64>,
    is_mig_enabled: bool,
}

struct FakeSensor(Rc<RefCell<Answers>>);

impl Sensor for FakeSensor {
    fn facts(&self) -> GpuFacts {
        GpuFacts {
            slowdown_temperature_c: Some(89.0),
            link_generation: Some(5.0),
            link_width: Some(16.0),
            ..GpuFacts::default()
        }
    }

    fn sample(&mut self, _is_last: bool) -> Sample {
        self.0.borrow().sample.clone()
    }

    fn processes(&self) -> Option<Vec<GpuProcess>> {
        let process = |&pid| GpuProcess { pid, memory_mib: None };
        Some(self.0.borrow().pids.as_ref()?.iter().map(process).collect())
    }

    fn xids(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.0.borrow_mut().xids)
    }

    fn ras_state(&self) -> RasState {
        RasState { is_mig_enabled: self.0.borrow().is_mig_enabled, ..RasState::default() }
    }
}

struct Test {
    answers: Rc<RefCell<Answers>>,
    reader: Reader,
    findings: Receiver<Finding>,
}

impl Test {
    fn new(sample: &[(Quantity, f64)], pids: Option<&[u32]>) -> Self {
        Self::with_plan(Plan::LoadIfFree, sample, pids)
    }

    fn with_plan(plan: Plan, sample: &[(Quantity, f64)], pids: Option<&[u32]>) -> Self {
        let sample = sample.iter().copied().collect();
        let answers = Answers { sample, pids: pids.map(Vec::from), ..Answers::default() };
        let answers = Rc::new(RefCell::new(answers));
        let (sender, findings) = mpsc::channel();
        let sensor = Box::new(FakeSensor(answers.clone()));
        Self {
            answers,
            reader: Reader::new(sensor, None, plan, Limits::default(), sender),
            findings,
        }
    }

    fn finish(mut self) -> GpuHealth {
        let mut health = self.reader.finish();
        health.findings.extend(self.findings.try_iter());
        health
    }

    fn outcome(self) -> Vec<(Severity, Code)> {
        self.finish().findings.iter().map(|it| (it.severity, it.code)).collect()
    }
}

const COOL: &[(Quantity, f64)] = &[(TemperatureC, 40.0)];
const FREE: Option<&[u32]> = Some(&[]);

#[test]
fn a_gpu_is_free_only_if_the_driver_lists_no_other_process() {
    let usage = |pids| Test::new(COOL, pids).reader.usage_at_start;
    let with_another = [std::process::id(), u32::MAX];
    assert_eq!(usage(Some(&with_another[..1])), GpuUsage::Free);
    assert_eq!(usage(Some(&with_another)), GpuUsage::InUse(vec![u32::MAX]));
    assert!(matches!(usage(None), GpuUsage::Unknown(_)));
}

#[test]
fn heat_and_a_lasting_slowdown_fail_without_any_load() {
    let outcome = |sample| Test::new(sample, FREE).outcome();
    assert_eq!(outcome(&[(TemperatureC, 88.0), (HardwareSlowdown, 0.0)]), []);
    assert_eq!(outcome(&[(TemperatureC, 89.0)]), [(Severity::Error, Code::HotGpu)]);
    assert_eq!(outcome(&[(HardwareSlowdown, 1.0)]), [(Severity::Error, Code::HardwareSlowdown)]);
}

#[test]
fn the_drivers_thermal_slowdown_fails_a_gpu_only_under_the_checks_own_load() {
    let outcome = |plan, pids| Test::with_plan(plan, &[(ThermalSlowdown, 1.0)], pids).outcome();
    assert_eq!(outcome(Plan::LoadIfFree, FREE), [(Severity::Error, Code::ThermalSlowdown)]);
    let warning = [(Severity::Warning, Code::ThermalSlowdown)];
    assert_eq!(outcome(Plan::LoadIfFree, Some(&[u32::MAX])), warning);
    assert_eq!(outcome(Plan::OnlyRead, FREE), warning);
}

#[test]
fn a_gpu_whose_sensors_are_silent_is_not_tested() {
    assert!(Test::new(&[], FREE).finish().untested.is_some());
    assert_eq!(Test::new(COOL, FREE).finish().untested, None);
    let falls_silent = Test::new(COOL, FREE);
    falls_silent.answers.borrow_mut().sample.clear();
    assert!(falls_silent.finish().untested.is_some());
}

#[test]
fn an_xid_fails_the_gpu_unless_it_is_harmless_or_another_programs_doing() {
    let severity = |xid, pids_at_start, pids_at_end: &[u32]| {
        let test = Test::new(COOL, pids_at_start);
        test.answers.borrow_mut().xids.push(xid);
        test.answers.borrow_mut().pids = Some(pids_at_end.into());
        test.outcome()[0].0
    };
    let stranger: &[u32] = &[u32::MAX];
    for xid in [8, 11, 13, 25, 31, 32, 43, 45, 68, 69] {
        assert_eq!(severity(xid, Some(stranger), &[]), Severity::Warning);
        assert_eq!(severity(xid, FREE, stranger), Severity::Warning);
        assert_eq!(severity(xid, None, &[]), Severity::Warning);
    }
    assert_eq!(severity(13, FREE, &[]), Severity::Error);
    assert_eq!(severity(79, Some(stranger), stranger), Severity::Error);
    for xid in [37, 93, 121, 137, 144, 145, 150, 154, 157, 160, 161] {
        assert_eq!(severity(xid, FREE, &[]), Severity::Warning, "Xid {xid}");
    }
}

#[test]
fn a_programs_xid_is_not_the_checks_own_under_mig_or_without_a_load() {
    for (plan, is_mig_enabled) in [(Plan::LoadIfFree, true), (Plan::OnlyRead, false)] {
        let test = Test::with_plan(plan, COOL, FREE);
        test.answers.borrow_mut().xids.push(31);
        test.answers.borrow_mut().is_mig_enabled = is_mig_enabled;
        assert_eq!(test.outcome(), [(Severity::Warning, Code::XidError)]);
    }
}

#[test]
fn a_slow_link_is_not_held_against_a_gpu_whose_load_ends_at_once() {
    let mut test = Test::new(&[(BusyPct, 99.0), (LinkGeneration, 1.0), (LinkWidth, 16.0)], FREE);
    test.reader.sample(false);
    test.reader.sample(false);
    test.answers.borrow_mut().sample.insert(BusyPct, 0.0);
    assert!(!test.finish().ras.pcie.unwrap().was_under_load);
}

#[test]
fn the_link_is_the_one_that_most_samples_under_load_had() {
    let mut test = Test::new(&[(BusyPct, 0.0), (LinkGeneration, 5.0), (LinkWidth, 16.0)], FREE);
    for generation in [1.0, 3.0, 3.0, 3.0, 1.0] {
        let sample = [(BusyPct, 99.0), (LinkGeneration, generation), (LinkWidth, 16.0)].into();
        test.reader.pcie.add(&sample, INTERVAL.as_secs_f64());
    }
    let state = test.finish().ras.pcie.unwrap();
    assert_eq!(state.seen, PcieLink { generation: 3, width: 16 });
    assert!(state.was_under_load && !state.is_capability_confirmed);
}
