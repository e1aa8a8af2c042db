// Merges `count` records: the first `taken` of each of up to four sorted runs, which start `run` records apart.
__aicore__ inline void MergeRuns(LocalTensor<float> dst, LocalTensor<float> src, int64_t run, int64_t taken, int64_t count)
{
    if (count == 0) return;
    if (count <= taken) run = taken = count / 2;  // It takes at least two lists, so a lone run is cut in half.
    const int64_t lists = (count + taken - 1) / taken;
    uint16_t lengths[4] = {};
    LocalTensor<float> runs[4] = {src, src, src, src};
    for (int64_t i = 0; i < lists; ++i) {
        lengths[i] = i + 1 < lists ? taken : count - i * taken;
        runs[i] = src[2 * i * run];
    }
    const MrgSortSrcList<float> sources(runs[0], runs[1], runs[2], runs[3]);
    MrgSort(dst, sources, MrgSort4Info(lengths, false, (1 << lists) - 1, 1));
}
