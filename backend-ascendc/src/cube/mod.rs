//! The cube side's instructions, as calls of helpers that are emitted with the kernel.

use tilepipe_lowering::cube::{
    BiasLoad, CubeInstruction, FractalLoad, MatrixLoad, MatrixStore, Multiply, Scale,
    TransposingLoad,
};
use tilepipe_lowering::{GlobalAddress, Local, Program, Value};
use tilepipe_tile::position::Place;
use tilepipe_tile::{Atomic, DType};

const LOAD_MATRIX: &str = include_str!("helpers/load_matrix.h");
const LOAD_LEFT_MATRIX: &str = include_str!("helpers/load_left_matrix.h");
const GATHER_COLUMNS: &str = include_str!("helpers/gather_columns.h");
const LOAD_FRACTALS: &str = include_str!("helpers/load_fractals.h");
const LOAD_SQUARES: &str = include_str!("helpers/load_squares.h");
const LOAD_TRANSPOSED: &str = include_str!("helpers/load_transposed.h");
const LOAD_BIAS: &str = include_str!("helpers/load_bias.h");
const ORDER_PRODUCTS: &str = include_str!("helpers/order_products.h");
const MULTIPLY: &str = include_str!("helpers/multiply.h");
const MULTIPLY_WITH_BIAS: &str = include_str!("helpers/multiply_with_bias.h");
const STORE_SCALED: &str = include_str!("helpers/store_scaled.h");
const STORE_MATRIX: &str = include_str!("helpers/store_matrix.h");

/// One call of a helper.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// With its template arguments.
    pub(crate) name: String,
    pub(crate) arguments: Vec<Operand>,
    /// The definitions that it needs, each after those that it calls.
    pub(crate) helpers: Vec<&'static str>,
    /// The mode to set around the call, for the type of its first argument.
    pub(crate) atomic: Option<Atomic>,
}

/// An argument of a [`Call`].
#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Local(Local),
    Global(GlobalAddress),
    /// Any integer expression.
    Number(Value),
    Text(String),
}

impl Call {
    fn new(name: impl Into<String>, helpers: &[&'static str]) -> Self {
        Self {
            name: name.into(),
            arguments: Vec::new(),
            helpers: helpers.to_vec(),
            atomic: None,
        }
    }

    fn with<T: Into<Operand>>(mut self, operands: impl IntoIterator<Item = T>) -> Self {
        self.arguments.extend(operands.into_iter().map(Into::into));
        self
    }
}

impl From<Local> for Operand {
    fn from(local: Local) -> Self {
        Self::Local(local)
    }
}

impl From<GlobalAddress> for Operand {
    fn from(address: GlobalAddress) -> Self {
        Self::Global(address)
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self::Number(value)
    }
}

impl From<usize> for Operand {
    fn from(number: usize) -> Self {
        Self::Text(number.to_string())
    }
}

impl From<bool> for Operand {
    fn from(flag: bool) -> Self {
        Self::Text(flag.to_string())
    }
}

/// The calls that issue `instruction`, in order.
pub(crate) fn calls(program: &Program, instruction: &CubeInstruction) -> Vec<Call> {
    match instruction {
        CubeInstruction::Load(load) => matrix_load(load),
        CubeInstruction::Fractals(load) => vec![fractal_load(program, load)],
        CubeInstruction::Transposing(load) => vec![transposing_load(program, load)],
        CubeInstruction::Bias(load) => vec![bias_load(load)],
        CubeInstruction::Multiply(product) => multiply(program, product),
        CubeInstruction::Store(store) => vec![matrix_store(program, store)],
    }
}

fn matrix_load(load: &MatrixLoad) -> Vec<Call> {
    let from = |source: GlobalAddress, stride: Operand| {
        let call = if load.doubles_lone_row {
            Call::new("LoadLeftMatrix", &[LOAD_MATRIX, LOAD_LEFT_MATRIX])
        } else {
            Call::new("LoadMatrix", &[LOAD_MATRIX])
        };
        let call = call.with([load.destination]).with([source]);
        call.with(load.shape)
            .with([stride, load.strip_pitch.into()])
    };
    let Some(staging) = load.staging else {
        return vec![from(load.source, load.stride.into())];
    };
    let gather = Call::new("GatherColumns", &[LOAD_MATRIX, GATHER_COLUMNS])
        .with([staging.workspace])
        .with([load.destination])
        .with([load.source])
        .with(load.shape)
        .with([load.stride, staging.step])
        .with([staging.pitch]);
    vec![gather, from(staging.workspace, staging.pitch.into())]
}

fn fractal_load(program: &Program, load: &FractalLoad) -> Call {
    let is_left = program.buffer_of(load.destination.tile).place == Place::A2;
    let call = if load.moves_squares() {
        Call::new(format!("LoadSquares<{is_left}>"), &[LOAD_SQUARES])
    } else {
        Call::new(
            format!("LoadFractals<{}>", load.transposes),
            &[LOAD_FRACTALS],
        )
    };
    call.with([load.destination, load.source])
        .with(load.counts)
        .with(load.pitches)
}

fn transposing_load(program: &Program, load: &TransposingLoad) -> Call {
    let is_left = program.buffer_of(load.destination.tile).place == Place::A2;
    Call::new(format!("LoadTransposed<{is_left}>"), &[LOAD_TRANSPOSED])
        .with([load.destination, load.source])
        .with([load.first_row])
        .with(load.shape)
        .with([load.strip_pitch])
}

fn bias_load(load: &BiasLoad) -> Call {
    Call::new("LoadBias", &[LOAD_BIAS])
        .with([load.destination, load.source])
        .with([load.count])
}

fn multiply(program: &Program, product: &Multiply) -> Vec<Call> {
    let padding = if product.is_left_padded { "<true>" } else { "" };
    let call = match product.bias {
        Some(_) => Call::new(
            format!("MultiplyWithBias{padding}"),
            &[MULTIPLY, MULTIPLY_WITH_BIAS],
        ),
        None => Call::new(format!("Multiply{padding}"), &[MULTIPLY]),
    };
    let restart = program.scalars.as_constant(product.restart);
    let [m, _, n] = product.lengths;
    let order = Call::new("OrderProducts", &[ORDER_PRODUCTS]).with([m, n]);
    let call = call
        .with([product.accumulator, product.left, product.right])
        .with(product.bias)
        .with(product.lengths)
        .with([restart.map_or(product.restart.into(), |known| Operand::from(known != 0))]);
    match restart {
        Some(1) => vec![call],
        _ => vec![order, call],
    }
}

fn matrix_store(program: &Program, store: &MatrixStore) -> Call {
    let dtype = program.tensor(store.destination.tensor).dtype;
    let scaled = |prefix| {
        let mode = if dtype == DType::I8 { "REQ8" } else { "DEQF16" };
        Call::new(
            format!("StoreScaled<QuantMode_t::{prefix}{mode}>"),
            &[STORE_SCALED],
        )
    };
    let plain = match dtype {
        DType::F16 => "StoreMatrix<QuantMode_t::F322F16>",
        DType::Bf16 => "StoreMatrix<QuantMode_t::F322BF16>",
        DType::F32 | DType::I32 | DType::I8 | DType::U8 | DType::I64 | DType::Bool => "StoreMatrix",
    };
    let (call, scale) = match store.scale {
        None => (Call::new(plain, &[STORE_MATRIX]), None),
        Some(Scale::Uniform(bits)) => (scaled(""), Some(Operand::from(bits))),
        Some(Scale::PerColumn(words)) => (scaled("V"), Some(words.into())),
    };
    let call = call
        .with([store.destination])
        .with([store.source])
        .with(store.shape)
        .with([store.stride, store.height])
        .with(scale)
        .with(store.relu.then_some(true));
    Call {
        atomic: store.atomic,
        ..call
    }
}
