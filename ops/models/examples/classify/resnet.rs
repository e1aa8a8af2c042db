//! ResNet, with each batch norm folded into its convolution. A layer is then one launch.
//! Images are channels-last throughout.

use serde::Deserialize;
use tilepipe::ndarray::{Array1, Array2, Array4, ArrayView4, NewAxis, s};
use tilepipe::{Activation, Conv2d, ImageLayout, PackedFilters};

use crate::Result;
use crate::checkpoint::Checkpoint;
use crate::features::Features;

/// What `config.json` says that the weights do not.
#[derive(Deserialize)]
pub struct Config {
    /// The blocks of each stage.
    depths: Vec<usize>,
    layer_type: BlockType,
    #[serde(rename = "hidden_act")]
    _activation: OnlyRelu,
    #[serde(default)]
    downsample_in_first_stage: bool,
    #[serde(default)]
    downsample_in_bottleneck: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum BlockType {
    Basic,
    Bottleneck,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnlyRelu {
    Relu,
}

pub struct ResNet {
    stem: Layer,
    blocks: Vec<Block>,
    classifier: Array2<f32>,
    classifier_bias: Array1<f32>,
    memory: Memory,
}

/// What the layers pass on to each other.
#[derive(Default)]
struct Memory {
    /// A block's input, and then its output.
    x: Features,
    shortcut: Features,
    /// The latest layer's output within a block, and room for the next one's.
    hidden: Features,
    spare: Features,
}

impl ResNet {
    pub fn load(config: &Config, checkpoint: &Checkpoint) -> Result<Self> {
        let mut blocks = Vec::new();
        for (stage, &depth) in config.depths.iter().enumerate() {
            for index in 0..depth {
                let halves = index == 0 && (stage > 0 || config.downsample_in_first_stage);
                let name = format!("resnet.encoder.stages.{stage}.layers.{index}");
                blocks.push(Block::load(
                    config,
                    checkpoint,
                    &name,
                    if halves { 2 } else { 1 },
                )?);
            }
        }
        Ok(Self {
            stem: Layer::load(checkpoint, "resnet.embedder.embedder", 2)?,
            blocks,
            classifier: checkpoint.tensor("classifier.1.weight")?,
            classifier_bias: checkpoint.tensor("classifier.1.bias")?,
            memory: Memory::default(),
        })
    }

    /// A logit for each class, from one image of `[1, H, W, 3]`.
    pub fn logits(&mut self, pixels: &Array4<f32>) -> Result<Array1<f32>> {
        let Memory { x, hidden, .. } = &mut self.memory;
        hidden.compute(self.stem.of(pixels.view()).activation(Activation::Relu))?;
        let pool = tilepipe::max_pool2d(hidden.view(), [3, 3]).layout(ImageLayout::Nhwc);
        x.compute(pool.stride([2, 2]).padding([1; 4]))?;
        for block in &self.blocks {
            block.apply(&mut self.memory)?;
        }
        let x = self.memory.x.view();
        let (images, height, width, channels) = x.dim();
        let pixels = x.to_shape((images, height * width, channels))?;
        let features = tilepipe::mean(&pixels).axis(1).run()?;
        let logits = tilepipe::matmul(&features, self.classifier.t()).bias(&self.classifier_bias);
        Ok(logits.run()?.row(0).to_owned())
    }
}

/// `relu(layers(x) + shortcut(x))`.
struct Block {
    first_layers: Vec<Layer>,
    last_layer: Layer,
    /// Only where the block changes the shape.
    shortcut: Option<Layer>,
}

impl Block {
    fn load(config: &Config, checkpoint: &Checkpoint, name: &str, stride: usize) -> Result<Self> {
        let (last, strided) = match config.layer_type {
            BlockType::Basic => (1, 0),
            BlockType::Bottleneck => (2, usize::from(!config.downsample_in_bottleneck)),
        };
        let layer = |index| {
            let stride = if index == strided { stride } else { 1 };
            Layer::load(checkpoint, &format!("{name}.layer.{index}"), stride)
        };
        let shortcut = format!("{name}.shortcut");
        let stored = checkpoint.dtype(&format!("{shortcut}.convolution.weight"));
        Ok(Self {
            first_layers: (0..last).map(layer).collect::<Result<_>>()?,
            last_layer: layer(last)?,
            shortcut: stored
                .map(|_| Layer::load(checkpoint, &shortcut, stride))
                .transpose()?,
        })
    }

    fn apply(
        &self,
        Memory {
            x,
            shortcut,
            hidden,
            spare,
        }: &mut Memory,
    ) -> Result<()> {
        for (index, layer) in self.first_layers.iter().enumerate() {
            let input = if index == 0 { x.view() } else { hidden.view() };
            spare.compute(layer.of(input).activation(Activation::Relu))?;
            std::mem::swap(hidden, spare);
        }
        match &self.shortcut {
            Some(layer) => shortcut.compute(layer.of(x.view()))?,
            None => std::mem::swap(shortcut, x),
        }
        let last = self.last_layer.of(hidden.view()).residual(shortcut.view());
        x.compute(last.residual_first(true).activation(Activation::Relu))
    }
}

/// A convolution and the batch norm after it.
struct Layer {
    filters: PackedFilters<f32>,
    bias: Array1<f32>,
    stride: usize,
}

impl Layer {
    fn load(checkpoint: &Checkpoint, name: &str, stride: usize) -> Result<Self> {
        let norm = |part| -> Result<Array1<f32>> {
            checkpoint.tensor(&format!("{name}.normalization.{part}"))
        };
        let [weight, bias, mean, variance] =
            ["weight", "bias", "running_mean", "running_var"].map(norm);
        let (scale, bias) =
            tilepipe::fold_batch_norm(&weight?, &bias?, &mean?, &variance?).run()?;
        let filters: Array4<f32> = checkpoint.tensor(&format!("{name}.convolution.weight"))?;
        let per_filter = scale.slice(s![.., NewAxis, NewAxis, NewAxis]);
        let filters = tilepipe::multiply(&filters, per_filter).run()?;
        Ok(Self {
            filters: tilepipe::pack_filters(&filters).run()?,
            bias,
            stride,
        })
    }

    fn of<'a>(&'a self, x: ArrayView4<'a, f32>) -> Conv2d<'a, f32> {
        let [.., height, width] = self.filters.shape();
        tilepipe::conv2d_packed(x, &self.filters)
            .layout(ImageLayout::Nhwc)
            .stride([self.stride; 2])
            .padding([height / 2, width / 2, height / 2, width / 2])
            .bias(&self.bias)
    }
}
