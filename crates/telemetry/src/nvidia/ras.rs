//! A card's reliability state, which is read once: its versions, and the faults that its driver knows.

use std::time::Duration;

use nvml_wrapper::Device;
use rankwise_model::check::RasState;

use super::{fabric, memory_repair, nvlink, recovery};
use crate::sensor::Diagnosis;

pub(super) fn ras_state(card: &Device, is_mig_enabled: bool) -> RasState {
    let links = nvlink::links(card, is_mig_enabled);
    RasState {
        driver: card.nvml().sys_driver_version().ok(),
        vbios: card.vbios_version().ok(),
        // A board without a serial number answers with zeros or with "N/A".
        serial: card.serial().ok().filter(|serial| serial.contains(|c| ('1'..='9').contains(&c))),
        repair: memory_repair::repair(card).ok(),
        is_mig_enabled,
        are_nvlinks_hidden: links.is_err(),
        nvlinks: links.ok().filter(|links| links.total > 0),
        ..RasState::default()
    }
}

/// Which of the sources that a sensor reads all along have answered.
#[derive(Clone, Copy)]
pub(super) struct Offered {
    pub xid_events: bool,
    pub nvlink_counters: bool,
}

pub(super) fn diagnose(
    card: &Device,
    is_mig_enabled: bool,
    offered: Offered,
    uptime: Option<Duration>,
) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    if !recovery::diagnose(card, &mut diagnosis) {
        return diagnosis;
    }
    memory_repair::diagnose(card, is_mig_enabled, &mut diagnosis);
    let links = nvlink::links(card, is_mig_enabled);
    let has_links_up = links.as_ref().is_ok_and(|links| links.up > 0);
    fabric::diagnose(card, has_links_up, uptime, &mut diagnosis);
    if let Err(reason) = links {
        diagnosis.add_untested("NVLinks", reason);
    }
    if has_links_up && !offered.nvlink_counters {
        diagnosis.add_untested("NVLink errors", "NVML does not give the links' counters");
    }
    if !offered.xid_events {
        diagnosis.add_untested("new Xids", "NVML does not send this GPU's events to this user");
    }
    diagnosis
}
