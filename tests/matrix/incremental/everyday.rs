//! A header and some code that uses it, and the edits that people make to such code every day.

use super::features::{Feature, plain};

/// The statements with which composed kernels use that code.
pub const USES: Feature = plain(
    "everyday code",
    "",
    &[
        "x = scaled(x, Settings{.scale = 2, .width = 1}) + offset;",
        "x = blend(x) + place();",
        "x = twist(x) + Traits<float>::n;",
        "x = shadowing(x) + sizeof(Settings);",
        "x = mean(x, width) + line_here();",
        "x = Counter{}.next(x) + sized<2>(x);",
    ],
);

/// Some are also a global's, a member's or a parameter's, so that they hide it or overload it.
const LOCALS: [&str; 7] = ["sum", "width", "factor", "rounds", "blend", "offset", "scale"];
const HELPERS: [&str; 5] = ["helper", "sum", "scale", "s", "mean"];
/// Each changes what some use means, or else is never used.
const VARIANTS: [&str; 8] = [
    "inline __host__ __device__ float blend(float x) { return x - 5; }",
    "inline __host__ __device__ float blend(Settings s) { return s.scale; }",
    "inline __host__ __device__ float mean(float a, int b) { return a * b; }",
    "inline __host__ __device__ float twist(float x) { return x + 6; }",
    "template <> inline __host__ __device__ float twist<float>(float x) { return x * 7; }",
    "template <> inline __host__ __device__ short twist<short>(short x) { return x * 8; }",
    "template <> struct Traits<float> { static constexpr int n = 9; };",
    "template <class T> struct Traits<T *> { static constexpr int n = 10; };",
];

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    Comment,
    Helper,
    OverloadOrSpecialisation,
    Kernel,
    Field,
    Constant,
    HostBody,
    DeviceBody,
    Local,
    Undo,
}

pub const EDITS: [Edit; 10] = [
    Edit::Comment,
    Edit::Helper,
    Edit::OverloadOrSpecialisation,
    Edit::Kernel,
    Edit::Field,
    Edit::Constant,
    Edit::HostBody,
    Edit::DeviceBody,
    Edit::Local,
    Edit::Undo,
];

/// What the edits so far have made of the code. A pair is for the header and for the source.
#[derive(Clone, Default)]
pub struct Everyday {
    comments: [String; 2],
    helpers: [String; 2],
    variants: String,
    kernels: Vec<String>,
    fields: String,
    /// Added to `factor`, `width`, `rounds` and `offset`.
    constants: [u32; 4],
    host_term: u32,
    device_term: u32,
    local: usize,
    pub before: Option<Box<Self>>,
}

impl Everyday {
    pub fn edited(&self, edit: Edit, random: &mut fastrand::Rng) -> Self {
        let mut new = Self { before: Some(Box::new(self.clone())), ..self.clone() };
        let (number, file) = (random.u32(1..1_000_000), random.usize(..2));
        match edit {
            Edit::Comment => new.comments[file] += &"// A comment.\n".repeat(random.usize(1..12)),
            Edit::Helper => {
                let name = random.choice(HELPERS).unwrap();
                let start = ["inline", "static", "", "__host__"][random.usize(..4)];
                new.helpers[file] +=
                    &format!("{start} __device__ int {name}(char (*)[{number}]) {{ return 1; }}\n");
            }
            Edit::OverloadOrSpecialisation => {
                let new_ones = VARIANTS.iter().filter(|text| !self.variants.contains(**text));
                let variant = random.choice(Vec::from_iter(new_ones));
                new.variants += &format!("{}\n", variant.unwrap_or(&""));
            }
            Edit::Kernel => new.kernels.push(format!("new{number}")),
            Edit::Field => new.fields.insert_str(0, &format!("short field{number}; ")),
            Edit::Constant => new.constants[random.usize(..4)] += 1,
            Edit::HostBody => new.host_term += 1,
            Edit::DeviceBody => new.device_term += 1,
            Edit::Local => new.local = (self.local + random.usize(1..LOCALS.len())) % LOCALS.len(),
            Edit::Undo => return self.before.as_deref().unwrap_or(self).clone(),
        }
        new
    }

    pub fn header(&self) -> String {
        let Self { comments: [comments, _], helpers: [helpers, _], fields, variants, .. } = self;
        let [factor, width, rounds, _] = self.constants;
        format!(
            "{comments}struct Settings {{ {fields}float scale; int width; }};
            constexpr float factor = 2 + {factor};
            constexpr int width = 3 + {width};
            enum {{ rounds = 2 + {rounds} }};
            template <class T> struct Traits {{ static constexpr int n = 1; }};
            template <class T> __host__ __device__ T twist(T x) {{ return x + 1; }}
            inline __host__ __device__ float blend(double x) {{ return x * factor; }}
            inline __host__ __device__ float mean(float a, float b) {{ return (a + b) / 2; }}
            inline __host__ __device__ int place() {{ return __LINE__; }}
            inline int unused_place() {{ return __LINE__; }}
            {variants}{helpers}"
        )
    }

    /// `composed` with this code around it. Host code names its `kernels`, so that a device link
    /// keeps them.
    pub fn source(&self, composed: &str, kernels: &[String]) -> String {
        let Self { comments: [_, comments], helpers: [_, helpers], host_term, device_term, .. } =
            self;
        let (local, offset) = (LOCALS[self.local], self.constants[3]);
        let mut source = format!(
            "{comments}#include \"common.cuh\"
            {helpers}__device__ float offset = 1 + {offset};
            __device__ float scaled(float mean, Settings s) {{
                float early = width + factor + rounds + blend(mean) + offset;
                float {local} = mean * s.scale + {device_term};
                return early + {local} + s.width + ::width;
            }}
            static __device__ float shadowing(float x) {{
                for (int rounds = 0; rounds < ::rounds; rounds++) x += rounds;
                {{ float width = 1; x += width; }}
                auto add = [factor = factor + 1](float place) {{ return place + factor; }};
                return add(x) * factor + rounds + width;
            }}
            struct Counter {{
                int rounds = ::rounds + 1;
                __device__ float next(float width) const {{ return width + rounds + mean(); }}
                __device__ float mean() const {{ return ::mean(rounds, factor); }}
            }};
            template <int width> __device__ float sized(float x) {{ return x * width + rounds; }}
            __device__ int line_here() {{ return __LINE__; }}
            {composed}"
        );
        for name in &self.kernels {
            source += &format!(
                "extern \"C\" __global__ void {name}(float *p) {{ p[2] += twist(p[1]) + __LINE__; }}\n"
            );
        }
        let all = kernels.iter().chain(&self.kernels);
        let addresses = String::from_iter(all.map(|name| format!("(void *){name}, ")));
        source += &format!(
            "extern \"C\" {{ void *kernels[] = {{ {addresses} }}; }}
            extern \"C\" void launch(float *p) {{ {}<<<1, 1, 1024>>>(p); }}
            extern \"C\" double host_value() {{
                double lines = __LINE__ + 1e3 * place() + 1e5 * sizeof(Settings) + 1e7 * {host_term};
                return lines + blend(1.5f) + twist(2.f) + mean(1, width) + Traits<float>::n + rounds;
            }}\n",
            kernels[0]
        );
        source
    }
}
