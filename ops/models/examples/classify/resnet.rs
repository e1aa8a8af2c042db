//! ResNet, with each batch norm folded into its convolution. A layer is then one launch.

use serde::Deserialize;
use tilepipe::ndarray::{Array1, Array2, Array4, NewAxis, s};
use tilepipe::{Activation, Conv2d, PackedFilters};

use crate::Result;
use crate::checkpoint::Checkpoint;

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
        })
    }

    /// A logit for each class, from one image of `[1, 3, H, W]`.
    pub fn logits(&self, pixels: &Array4<f32>) -> Result<Array1<f32>> {
        let stem = self.stem.of(pixels).activation(Activation::Relu).run()?;
        let pool = tilepipe::max_pool2d(&stem, [3, 3]).stride([2, 2]);
        let mut x = pool.padding([1; 4]).run()?;
        for block in &self.blocks {
            x = block.apply(&x)?;
        }
        let (images, channels, height, width) = x.dim();
        let planes = x.to_shape((images, channels, height * width))?;
        let features = tilepipe::mean(&planes).run()?;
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

    fn apply(&self, x: &Array4<f32>) -> Result<Array4<f32>> {
        let shortcut = self.shortcut.as_ref().map(|layer| layer.of(x).run());
        let (shortcut, mut hidden) = (shortcut.transpose()?, None);
        for layer in &self.first_layers {
            let convolution = layer.of(hidden.as_ref().unwrap_or(x));
            hidden = Some(convolution.activation(Activation::Relu).run()?);
        }
        let last = (self.last_layer.of(hidden.as_ref().unwrap_or(x)))
            .residual(shortcut.as_ref().unwrap_or(x))
            .residual_first(true)
            .activation(Activation::Relu);
        Ok(last.run()?)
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

    fn of<'a>(&'a self, x: &'a Array4<f32>) -> Conv2d<'a, f32> {
        let [.., height, width] = self.filters.shape();
        tilepipe::conv2d_packed(x, &self.filters)
            .stride([self.stride; 2])
            .padding([height / 2, width / 2, height / 2, width / 2])
            .bias(&self.bias)
    }
}
