// TransDataTo5HD.
#include <set>

#include "instruction.h"

namespace ascend_model {

void transpose_blocks(const BlockList& dst, const BlockList& src, const AscendC::TransDataTo5HDParams& params,
                      Site site) {
    constexpr int LIST = AscendC::NCHW_CONV_ADDR_LIST_SIZE;
    Instruction call("TransDataTo5HD", PIPE_V, site);
    const Type type = dst[0].element_type;
    call.require_type(type, {Type::I8, Type::U8, Type::I16, Type::U16, Type::F16, Type::I32, Type::U32, Type::F32});
    const int64_t width = byte_width(type), repeats = call.field("repeatTimes", params.repeatTimes);
    const int64_t dst_step = call.field("dstRepStride", params.dstRepStride) * BLOCK,
                  src_step = call.field("srcRepStride", params.srcRepStride) * BLOCK;
    // With 8-bit elements, half of each block is read and half written.
    const int64_t bytes = width == 1 ? BLOCK / 2 : BLOCK, lanes = bytes / width;
    const int64_t dst_half = params.dstHighHalf ? BLOCK - bytes : 0, src_half = params.srcHighHalf ? BLOCK - bytes : 0;
    Operand to[LIST], from[LIST];
    for (int i = 0; i < LIST; ++i) {
        to[i] = call.local("dstList", dst[i], Hardware::UB);
        from[i] = call.local("srcList", src[i], Hardware::UB);
    }

    static Scratch scratch;
    const Bytes square = scratch.reserve(LIST * bytes);
    std::set<int64_t> written;
    // A lone repeat starts one stride on.
    for (int64_t first = repeats == 1, repeat = first; repeat < first + repeats; ++repeat) {
        for (int row = 0; row < LIST; ++row) {
            const int64_t offset = repeat * src_step + src_half;
            if (written.count(from[row].address + offset)) {
                call.fail(Rule::Overlap, "it reads byte %lld of UB after writing it",
                          (long long)(from[row].address + offset));
            }
            const Bytes block = from[row].read(offset, bytes);
            for (int64_t lane = 0; lane < lanes; ++lane) {
                (square + (lane * LIST + row) * width).copy_from(block + lane * width, width);
            }
        }
        for (int i = 0; i < LIST; ++i) {
            const int64_t offset = repeat * dst_step + dst_half;
            to[i].write(offset, bytes).copy_from(square + i * bytes, bytes);
            written.insert(to[i].address + offset);
        }
    }
}

}  // namespace ascend_model
