//! Writes the `results.csv` of SHOC's driver.

use std::collections::BTreeMap;

use itertools::Itertools;
use rankwise_model::bench::Measurement;

use super::rows::{Name, PassesByRank, rows};
use super::table::number;

/// The columns. After a colon comes the test that fills the column, if rankwise has that test.
const COLUMNS: &str = "maxspflops:MAdd8-SP maxdpflops:MAdd8-DP gmem_readbw:readGlobalMemoryCoalesced \
    gmem_writebw:writeGlobalMemoryCoalesced gmem_readbw_strided:readGlobalMemoryUnit \
    gmem_writebw_strided:writeGlobalMemoryUnit lmem_readbw:readLocalMemory lmem_writebw:writeLocalMemory \
    tex_readbw:TextureRepeatedRandomAccess bspeed_download:DownloadSpeed bspeed_readback:ReadbackSpeed \
    fft_sp:SP-FFT ifft_sp:SP-FFT-INV fft_sp_pcie:SP-FFT_PCIe ifft_sp_pcie:SP-FFT-INV_PCIe \
    fft_dp:DP-FFT ifft_dp:DP-FFT-INV fft_dp_pcie:DP-FFT_PCIe ifft_dp_pcie:DP-FFT-INV_PCIe \
    sgemm_n:SGEMM-N sgemm_t sgemm_n_pcie:SGEMM-N_PCIe sgemm_t_pcie \
    dgemm_n:DGEMM-N dgemm_t dgemm_n_pcie:DGEMM-N_PCIe dgemm_t_pcie \
    md_sp_flops:MD-LJ md_sp_bw:MD-LJ-Bandwidth md_sp_flops_pcie:MD-LJ_PCIe md_sp_bw_pcie:MD-LJ-Bandwidth_PCIe \
    md_dp_flops:MD-LJ-DP md_dp_bw:MD-LJ-DP-Bandwidth md_dp_flops_pcie:MD-LJ-DP_PCIe \
    md_dp_bw_pcie:MD-LJ-DP-Bandwidth_PCIe reduction:Reduction reduction_pcie:Reduction_PCIe \
    reduction_dp:Reduction-DP reduction_dp_pcie:Reduction-DP_PCIe scan:Scan scan_pcie:Scan_PCIe \
    scan_dp:Scan-DP scan_dp_pcie:Scan-DP_PCIe sort:Sort-Rate sort_pcie:Sort-Rate_PCIe \
    spmv_csr_scalar_sp:CSR-Scalar-SP spmv_csr_vector_sp:CSR-Vector-SP spmv_ellpackr_sp:ELLPACKR-SP \
    spmv_csr_scalar_dp:CSR-Scalar-DP spmv_csr_vector_dp:CSR-Vector-DP spmv_ellpackr_dp:ELLPACKR-DP \
    stencil:SP_Sten2D stencil_dp:DP_Sten2D s3d s3d_pcie s3d_dp s3d_dp_pcie triad_bw:TriadBdwth \
    ocl_kernel:BuildProgram ocl_queue:SSDelay bfs:BFS bfs_pcie:BFS_PCIe bfs_teps:BFS_teps md5hash:MD5Hash \
    nn_learning nn_learning_pcie qtc qtc_kernel";

/// Writes the header, and a line for each launch, or for each device that a launch measured in turn.
/// Returns `None` if no result has a counterpart in SHOC.
pub fn shoc_summary<'a>(launches: impl Iterator<Item = &'a [Measurement]>) -> Option<String> {
    let columns =
        || COLUMNS.split_whitespace().map(|column| column.split_once(':').unwrap_or((column, "")));
    let mut lines = String::new();
    for results in launches {
        let in_shoc = results.iter().filter(|result| !result.shoc.is_empty());
        let by_device = in_shoc.into_group_map_by(|result| {
            let is_one_process = result.rank.or(result.ranks).is_none();
            is_one_process.then_some(result.device)
        });
        for (_, results) in by_device.into_iter().sorted_by_key(|(device, _)| *device) {
            let nodes = results.iter().map(|result| &result.host).unique().count();
            let rows = rows(results);
            lines += &columns().map(|(column, test)| cell(column, test, &rows, nodes)).join(",");
            lines.push('\n');
        }
    }
    (!lines.is_empty()).then(|| columns().map(|(name, _)| name).join(",") + "\n" + &lines)
}

/// Averages each rank's best pass, at the best size. Like the driver, it adds up a node's peak rates.
fn cell(column: &str, test: &str, rows: &BTreeMap<Name, PassesByRank>, nodes: usize) -> String {
    let sizes = || rows.iter().filter(|(name, _)| name.test == test).map(|(_, ranks)| ranks);
    if sizes().flat_map(|ranks| ranks.values()).any(Vec::is_empty) {
        return "BenchmarkError".to_owned();
    }
    let best = if column.starts_with("ocl_") { f64::min } else { f64::max };
    let means = sizes().map(|ranks| {
        let sum: f64 =
            ranks.values().filter_map(|passes| passes.iter().copied().reduce(best)).sum();
        sum / if column.starts_with("max") { nodes } else { ranks.len() } as f64
    });
    means.reduce(best).map(number).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::table::tests::scan;
    use super::*;

    #[test]
    fn of_several_methods_the_fastest_gives_every_row() {
        let summary = |results: &[Measurement]| shoc_summary([results].into_iter());
        let as_time = |pass| {
            let mut result = scan(None, &[pass]);
            result.shoc[0].is_reciprocal = true;
            result
        };
        assert_eq!(summary(&[as_time(8.0), as_time(2.0)]), summary(&[as_time(8.0)]));
    }

    #[test]
    fn a_cell_is_the_mean_of_the_ranks_best_passes() {
        let cells = |other: &[f64]| {
            let text = shoc_summary(
                [&[scan(Some(0), &[40.0, 60.0, 20.0]), scan(Some(1), other)][..]].into_iter(),
            )
            .unwrap();
            let (names, values) = text.trim_end_matches('\n').split_once('\n').unwrap();
            let cells =
                names.split(',').zip_eq(values.split(',')).filter(|(_, value)| !value.is_empty());
            cells.map(|(name, value)| format!("{name}={value}")).join(" ")
        };
        assert_eq!(cells(&[80.0]), "scan=35 scan_pcie=16");
        assert!(cells(&[]).starts_with("scan=BenchmarkError"));
    }
}
