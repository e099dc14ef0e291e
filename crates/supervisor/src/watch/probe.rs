//! A GPU's sensor in a thread of its own, so that a hang costs no other GPU's samples.

use std::sync::mpsc::{self, Sender};
use std::thread;

use rankwise_linux::Sysroot;
use rankwise_model::hardware::Gpu;
use rankwise_model::telemetry::GpuFacts;
use rankwise_model::telemetry::Quantity::{BusyPct, MemoryUsedMib};
use rankwise_telemetry::{Reading, Wanted, open};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Question {
    Sample,
    /// After the command has ended.
    LastSample,
    /// Only whether it is in use, since another rank samples it.
    Glance,
}

pub(super) enum Answer {
    Opened(Result<GpuFacts, String>),
    Read(Question, Reading),
}

/// Answers once unasked, when the GPU is open.
pub(super) fn start(
    gpu: Gpu,
    wanted: Wanted,
    with_processes: bool,
    answer: impl Fn(Answer) + Send + 'static,
) -> Sender<Question> {
    let (questions, asked) = mpsc::channel();
    thread::spawn(move || {
        let root = Sysroot::from_environment();
        let sensors = open(&gpu, wanted, &root)
            .and_then(|full| Ok((full, open(&gpu, [BusyPct, MemoryUsedMib].into(), &root)?)));
        let (mut full, mut brief) = match sensors {
            Ok(sensors) => sensors,
            Err(why) => return answer(Answer::Opened(Err(why))),
        };
        answer(Answer::Opened(Ok(full.facts())));
        for question in asked {
            let sensor = if question == Question::Glance { &mut brief } else { &mut full };
            let sample = sensor.sample(question == Question::LastSample);
            let processes =
                with_processes.then(|| sensor.processes()).flatten().unwrap_or_default();
            // Also at a glance, or the events would be told again after a takeover.
            answer(Answer::Read(question, Reading { sample, processes, xids: full.xids() }));
        }
    });
    questions
}
