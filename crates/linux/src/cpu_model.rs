//! The CPU's model name.

use std::fs::File;
use std::io::{BufRead, BufReader};

use crate::files::field;

/// On Arm, the kernel gives only the numbers of the implementer and the part. These are the names of
/// the 64-bit parts, for each implementer.
const ARM_PARTS: [(&str, &str); 10] = [
    (
        "0x41",
        "d02 Cortex-A34,d03 Cortex-A53,d04 Cortex-A35,d05 Cortex-A55,d06 Cortex-A65,\
        d07 Cortex-A57,d08 Cortex-A72,d09 Cortex-A73,d0a Cortex-A75,d0b Cortex-A76,\
        d0c Neoverse-N1,d0d Cortex-A77,d0e Cortex-A76AE,d15 Cortex-R82,d40 Neoverse-V1,\
        d41 Cortex-A78,d42 Cortex-A78AE,d43 Cortex-A65AE,d44 Cortex-X1,d46 Cortex-A510,\
        d47 Cortex-A710,d48 Cortex-X2,d49 Neoverse-N2,d4a Neoverse-E1,d4b Cortex-A78C,\
        d4c Cortex-X1C,d4d Cortex-A715,d4e Cortex-X3,d4f Neoverse-V2,d80 Cortex-A520,\
        d81 Cortex-A720,d82 Cortex-X4,d84 Neoverse-V3,d85 Cortex-X925,d87 Cortex-A725,\
        d8e Neoverse-N3",
    ),
    ("0x42", "100 Brahma-B53,516 ThunderX2"),
    (
        "0x43",
        "0a0 ThunderX,0a1 ThunderX-88XX,0a2 ThunderX-81XX,0a3 ThunderX-83XX,0af ThunderX2-99xx",
    ),
    ("0x46", "001 A64FX"),
    ("0x48", "d01 Kunpeng-920"),
    ("0x4e", "000 Denver,003 Denver 2,004 Carmel"),
    ("0x50", "000 X-Gene"),
    (
        "0x51",
        "201 Kryo,205 Kryo,211 Kryo,800 Falkor-V1/Kryo,801 Kryo-V2,802 Kryo-3XX-Gold,\
        803 Kryo-3XX-Silver,804 Kryo-4XX-Gold,805 Kryo-4XX-Silver,c00 Falkor,c01 Saphira",
    ),
    (
        "0x61",
        "022 Icestorm-M1,023 Firestorm-M1,024 Icestorm-M1-Pro,025 Firestorm-M1-Pro,\
        028 Icestorm-M1-Max,029 Firestorm-M1-Max,032 Blizzard-M2,033 Avalanche-M2",
    ),
    ("0x70", "660 FTC660,661 FTC661,662 FTC662,663 FTC663"),
];

/// Returns the model of the first processor, or else the name of the architecture.
pub fn cpu_model() -> String {
    // The kernel makes each processor's paragraph as it is read, and there may be hundreds.
    let lines =
        File::open("/proc/cpuinfo").into_iter().flat_map(|file| BufReader::new(file).lines());
    let paragraph = lines.map_while(Result::ok).take_while(|line| !line.is_empty());
    let cpuinfo: String = paragraph.map(|line| line + "\n").collect();
    name_in(&cpuinfo).unwrap_or(std::env::consts::ARCH).to_owned()
}

fn name_in(cpuinfo: &str) -> Option<&str> {
    let value = |key| Some(field(cpuinfo, key)?.strip_prefix(':')?.trim());
    let arm_part = || {
        let implementer = value("CPU implementer")?;
        let part = value("CPU part")?.strip_prefix("0x")?;
        let (_, parts) = ARM_PARTS.iter().find(|(number, _)| *number == implementer)?;
        parts.split(',').find_map(|entry| entry.strip_prefix(part)?.strip_prefix(' '))
    };
    arm_part().or(value("model name")).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_is_read_on_x86_and_looked_up_on_arm() {
        let arm = |part| format!("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: {part}\n");
        assert_eq!(name_in("model\t\t: 1\nmodel name\t: AMD EPYC 7763  \n"), Some("AMD EPYC 7763"));
        assert_eq!(name_in(&arm("0xd4f")), Some("Neoverse-V2"));
        assert_eq!(name_in(&arm("0xfff")), None);
    }
}
