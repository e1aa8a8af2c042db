// The Ascend C basic API for Atlas A2, as the host model offers it.
//
// These headers only describe each call and forward it to the runtime, which is compiled once.
// Every call takes a last, defaulted `Site` so that a fault can name the kernel's own line.
#pragma once

#include "ascend_model/atomics.h"
#include "ascend_model/copies.h"
#include "ascend_model/cube.h"
#include "ascend_model/debug.h"
#include "ascend_model/dialect.h"
#include "ascend_model/fixpipe.h"
#include "ascend_model/queues.h"
#include "ascend_model/scalar.h"
#include "ascend_model/static_tensors.h"
#include "ascend_model/sync.h"
#include "ascend_model/tensors.h"
#include "ascend_model/vector_arithmetic.h"
#include "ascend_model/vector_compare.h"
#include "ascend_model/vector_movement.h"
#include "ascend_model/vector_packing.h"
#include "ascend_model/vector_reduce.h"
#include "ascend_model/vector_sort.h"
#include "ascend_model/vector_transpose.h"
