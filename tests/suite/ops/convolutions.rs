//! The convolutions that have ways of their own: those of upsampled images, and those with few filters.

use kernsmith::{
    DType::{self, F16, F32},
    Options, Tensor,
};
use serde_json::json;

use crate::{
    harness::{FULL, LEAST, assert_close, flat, indices, random, tensor},
    sketch::Sketch,
};

/// A convolution with strides of 1, of an image whose pixels are each repeated along every axis.
struct Layer {
    image: Vec<usize>,
    repeats: usize,
    kernel: Vec<usize>,
    dilations: Vec<usize>,
    pads: Vec<usize>,
}

const CHANNELS: usize = 32;
const FILTERS: usize = 12;

impl Layer {
    fn new(image: &[usize], repeats: usize, kernel: &[usize], pads: &[usize]) -> Layer {
        let dilations = vec![1; image.len()];
        Layer { image: image.to_vec(), repeats, kernel: kernel.to_vec(), dilations, pads: pads.to_vec() }
    }

    fn convolved(&self, x: &Tensor, w: &Tensor, bias: &Tensor) -> Tensor {
        let rank = self.image.len();
        let output = (0..rank).map(|axis| {
            let padded = self.image[axis] * self.repeats + self.pads[axis] + self.pads[rank + axis];
            padded - (self.kernel[axis] - 1) * self.dilations[axis]
        });
        let shape = [vec![2, FILTERS], output.collect()].concat();
        let (pixels, weights, biases) = (x.to_f64(), w.to_f64(), bias.to_f64());
        let taps = Vec::from_iter(indices(&w.shape()[1..]));
        let pixel = |at: &[usize], tap: &[usize]| {
            let mut index = vec![at[0], tap[0]];
            for axis in 0..rank {
                let place = (at[2 + axis] + tap[1 + axis] * self.dilations[axis]).checked_sub(self.pads[axis])?;
                index.push(Some(place / self.repeats).filter(|&place| place < self.image[axis])?);
            }
            Some(pixels[flat(x.shape(), &index)])
        };
        let sum = |at: Vec<usize>| {
            let terms = taps.iter().zip(&weights[at[1] * taps.len()..]);
            biases[at[1]] + terms.filter_map(|(tap, weight)| Some(pixel(&at, tap)? * weight)).sum::<f64>()
        };
        tensor(x.dtype(), &shape, indices(&shape).map(sum))
    }

    /// Checks the result, and returns the plan for the device.
    fn check(&self, dtype: DType) -> String {
        let x = random(dtype, &[&[2, CHANNELS], &self.image[..]].concat(), 1);
        let (w, bias) =
            (random(dtype, &[&[FILTERS, CHANNELS], &self.kernel[..]].concat(), 2), random(dtype, &[FILTERS], 3));
        let want = self.convolved(&x, &w, &bias);
        let scales = Vec::from_iter([1.0; 2].into_iter().chain(self.image.iter().map(|_| self.repeats as f64)));
        let (pads, dilations) = (json!(self.pads), json!(self.dilations));
        let nodes = format!("large = Resize x region scales; y = Conv large w bias pads={pads} dilations={dilations}");
        let sketch = Sketch::new(&nodes).input("x", x).constant("w", w).constant("bias", bias);
        let sketch =
            sketch.constant("region", tensor(F32, &[0], [])).constant("scales", tensor(F32, &[scales.len()], scales));
        for (compiler, options) in [(&FULL, Options::new()), (&LEAST, Options::new().pushed_sizes())] {
            assert_close(&tensor(dtype, want.shape(), sketch.run(compiler, options).unwrap()), &want);
        }
        sketch.compile(&FULL, Options::new()).plan().to_owned()
    }
}

#[test]
fn an_upsampled_image_is_convolved_at_its_own_size() {
    let layers = [
        (F16, Layer::new(&[3, 4], 2, &[3, 3], &[1, 1, 1, 1])),
        (F32, Layer::new(&[3, 2], 3, &[3, 4], &[0, 3, 2, 1])),
        (F32, Layer::new(&[5], 4, &[7], &[3, 0])),
    ];
    for (dtype, layer) in layers {
        let plan = layer.check(dtype);
        let (at_load, each_run) = plan.split_once("each run:").unwrap();
        assert!(at_load.contains("ks.MatMul") && !each_run.contains("Resize"), "{plan}");
    }
}

#[test]
fn padding_past_the_window_keeps_the_upsampled_image() {
    assert!(Layer::new(&[3], 2, &[3], &[3, 1]).check(F32).contains("Resize"));
}

#[test]
fn few_filters_shift_along_staged_lines() {
    let dilated = Layer { dilations: vec![1, 2], ..Layer::new(&[3, 15], 1, &[2, 3], &[1, 3, 0, 1]) };
    for layer in [dilated, Layer::new(&[37], 1, &[3], &[0, 0])] {
        assert!(layer.check(F16).contains("ks.Conv/shifted"));
    }
}
