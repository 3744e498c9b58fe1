// nn::functional: activations, and losses with their options.

namespace rushlight {

enum class Reduction { None, Mean, Sum };
inline constexpr Reduction kNone = Reduction::None, kMean = Reduction::Mean, kSum = Reduction::Sum;

// An option has a getter, and a setter that can be chained.
#define RUSHLIGHT_OPTION(Type, name, initial)    \
    Type name##_ = initial;                      \
    const Type& name() const { return name##_; } \
    auto& name(Type value) {                     \
        name##_ = std::move(value);              \
        return *this;                            \
    }

namespace detail {

inline Tensor reduced(const Tensor& losses, Reduction reduction, Dtype dtype) {
    return (reduction == kMean  ? losses.mean()
            : reduction == kSum ? losses.sum()
                                : losses)
        .to(dtype);
}

inline Tensor wide_float(const char* name, const Tensor& x) {
    if (!x.is_floating_point()) fail(name, " is not implemented for ", x.dtype());
    return x.to(widened(x.dtype()));
}

/// Half types are widened, so that a loss is rounded once.
inline Tensor wide(const Tensor& x) { return x.to(widened(x.dtype())); }

inline std::vector<int64_t> whole_numbers(const char* name, const Tensor& x) {
    if (kind(x.dtype()) != kind(kLong)) fail(name, " must be integers, not ", x.dtype());
    Tensor flat = x.to(kLong).contiguous();
    return {flat.data_ptr<int64_t>(), flat.data_ptr<int64_t>() + flat.numel()};
}

/// Returns the log-probability of `labels`, summed over their alignments with `log_probs`' steps.
/// The states are the labels with a blank round each. A path stays, moves on, or skips a blank.
inline Tensor alignments(const Tensor& log_probs, const std::vector<int64_t>& labels,
                         int64_t blank) {
    std::vector<int64_t> classes{blank};
    std::vector<bool> skips{false};
    for (size_t at = 0; at < labels.size(); at++) {
        classes.insert(classes.end(), {labels[at], blank});
        skips.insert(skips.end(), {at && labels[at] != labels[at - 1], false});
    }
    int64_t states = static_cast<int64_t>(classes.size());
    Tensor may_skip = tensor(skips), paths = full(states + 2, -INFINITY, log_probs.dtype());
    Tensor own = paths.slice(0, 2), before = paths.slice(0, 1, -1),
           two_before = paths.slice(0, 0, -2);
    own[0] = 0;  // One step from here reaches just the first two states.
    for (const Tensor& emitted : log_probs.index_select(1, tensor(classes)).unbind())
        own.copy_(stack({own, before, where(may_skip, two_before, -INFINITY)}, 1).logsumexp(1) +
                  emitted);
    return paths.slice(0, -2).logsumexp(0);
}

/// Returns each target's share of every class, and 0 for one that is ignored. Classes come last.
inline Tensor shares_of(const Tensor& target, int64_t classes, int64_t ignored) {
    if (target.dtype() != kLong && target.dtype() != kByte)
        fail("cross_entropy: class indices must be Long, not ", target.dtype());
    for (int64_t each : whole_numbers("the targets", target))
        if (each != ignored && (each < 0 || each >= classes))
            fail("cross_entropy: target ", each, " is out of bounds for ", classes, " classes");
    Tensor column = target.to(kLong).unsqueeze(-1);
    return (column == arange(classes)) & (column != ignored);
}

}  // namespace detail

namespace nn::functional {

using rushlight::elu, rushlight::gelu, rushlight::leaky_relu, rushlight::linear,
    rushlight::log_softmax, rushlight::logsigmoid, rushlight::mish, rushlight::relu,
    rushlight::relu6, rushlight::selu, rushlight::silu, rushlight::softmax, rushlight::softplus,
    rushlight::softsign, rushlight::tanhshrink;

/// It stands for the dim that `softmax` and `log_softmax` take.
struct SoftmaxFuncOptions {
    SoftmaxFuncOptions(int64_t given) : dim(given) {}
    operator int64_t() const { return dim; }
    int64_t dim;
};
using LogSoftmaxFuncOptions = SoftmaxFuncOptions;

struct MSELossFuncOptions {
    MSELossFuncOptions(Reduction reduction = kMean) : reduction_(reduction) {}
    RUSHLIGHT_OPTION(Reduction, reduction, kMean)
};
using L1LossFuncOptions = MSELossFuncOptions;

inline Tensor mse_loss(const Tensor& input, const Tensor& target,
                       const MSELossFuncOptions& options = {}) {
    Tensor error = detail::wide_float("mse_loss", detail::wide(input) - detail::wide(target));
    return detail::reduced(error.square(), options.reduction(),
                           detail::result_type({input, target}));
}

inline Tensor l1_loss(const Tensor& input, const Tensor& target,
                      const L1LossFuncOptions& options = {}) {
    Tensor errors = (input - target).abs();
    return options.reduction() == kMean  ? errors.mean()
           : options.reduction() == kSum ? errors.sum()
                                         : errors;
}

struct BinaryCrossEntropyWithLogitsFuncOptions {
    RUSHLIGHT_OPTION(Tensor, weight, {})
    RUSHLIGHT_OPTION(Tensor, pos_weight, {})
    RUSHLIGHT_OPTION(Reduction, reduction, kMean)
};

inline Tensor binary_cross_entropy_with_logits(
    const Tensor& input, const Tensor& target,
    const BinaryCrossEntropyWithLogitsFuncOptions& options = {}) {
    const char* name = "binary_cross_entropy_with_logits";
    if (input.sizes() != target.sizes())
        detail::fail(name, ": the target's sizes ", target.sizes(), " must be the input's, ",
                     input.sizes());
    Tensor x = detail::wide_float(name, input), y = detail::wide_float(name, target),
           logs = x.logsigmoid();
    if (options.pos_weight().defined())
        logs = logs * ((detail::wide(options.pos_weight()).expand_as(x) - 1) * y + 1);
    Tensor losses = (1 - y) * x - logs;
    if (options.weight().defined()) losses = losses * options.weight().expand_as(x);
    return detail::reduced(losses, options.reduction(), target.dtype());
}

struct PoissonNLLLossFuncOptions {
    RUSHLIGHT_OPTION(bool, log_input, true)
    RUSHLIGHT_OPTION(bool, full, false)
    RUSHLIGHT_OPTION(double, eps, 1e-8)
    RUSHLIGHT_OPTION(Reduction, reduction, kMean)
};

inline Tensor poisson_nll_loss(const Tensor& input, const Tensor& target,
                               const PoissonNLLLossFuncOptions& options = {}) {
    Tensor losses = options.log_input() ? input.exp() - target * input
                                        : input - target * (input + options.eps()).log();
    if (options.full()) {
        const double two_pi = 6.283185307179586;
        Tensor stirling = target * target.log() - target + 0.5 * (two_pi * target).log();
        losses = losses + where(target <= 1, 0, stirling).to(losses.dtype());
    }
    return detail::reduced(losses, options.reduction(), losses.dtype());
}

struct MarginRankingLossFuncOptions {
    RUSHLIGHT_OPTION(double, margin, 0)
    RUSHLIGHT_OPTION(Reduction, reduction, kMean)
};

inline Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                  const MarginRankingLossFuncOptions& options = {}) {
    if (input1.dim() != input2.dim() || input1.dim() != target.dim())
        detail::fail("margin_ranking_loss: all three tensors must have as many dims");
    Tensor losses = (-target * (input1 - input2) + options.margin()).clamp_min(0);
    return detail::reduced(losses, options.reduction(), losses.dtype());
}

struct CrossEntropyFuncOptions {
    RUSHLIGHT_OPTION(Tensor, weight, {})
    RUSHLIGHT_OPTION(int64_t, ignore_index, -100)
    RUSHLIGHT_OPTION(double, label_smoothing, 0)
    RUSHLIGHT_OPTION(Reduction, reduction, kMean)
};

/// The target holds class indices or, if it has the input's sizes, probabilities.
inline Tensor cross_entropy(const Tensor& input, const Tensor& target,
                            const CrossEntropyFuncOptions& options = {}) {
    int64_t dim = input.dim() > 1, classes = input.size(dim);
    double smoothing = options.label_smoothing();
    Tensor costs = -detail::wide_float("cross_entropy", input).movedim(dim, -1).log_softmax(-1);
    Tensor weight =
        options.weight().defined() ? detail::wide(options.weight()) : ones(classes, costs.dtype());
    if (weight.sizes() != IntArrayRef(classes))
        detail::fail("cross_entropy: the weight must have sizes [", classes, "], not ",
                     weight.sizes());
    if (!(smoothing >= 0 && smoothing <= 1))
        detail::fail("cross_entropy: label_smoothing must be from 0 to 1, not ", smoothing);
    if (target.sizes() == input.sizes()) {
        Tensor shares =
            detail::wide_float("cross_entropy", target).movedim(dim, -1) * (1 - smoothing) +
            smoothing / classes;
        return detail::reduced((costs * shares * weight).sum(-1), options.reduction(),
                               detail::result_type({input, target}));
    }
    if (target.sizes() != detail::without(input.sizes(), dim))
        detail::fail("cross_entropy: a target of sizes ", target.sizes(),
                     " does not suit an input of ", input.sizes());
    Tensor chosen = detail::shares_of(target, classes, options.ignore_index());
    Tensor losses = where(chosen, costs * weight, 0).sum(-1);
    if (smoothing > 0)
        losses = losses * (1 - smoothing) +
                 where(chosen.any(-1), (costs * weight).sum(-1), 0) * (smoothing / classes);
    if (options.reduction() == kMean)
        return (losses.sum() / (chosen * weight).sum()).to(input.dtype());
    return detail::reduced(losses, options.reduction(), input.dtype());
}

struct CTCLossFuncOptions {
    RUSHLIGHT_OPTION(int64_t, blank, 0)
    RUSHLIGHT_OPTION(bool, zero_infinity, false)
    RUSHLIGHT_OPTION(Reduction, reduction, kMean)
};

/// `log_probs` is (time, batch, classes). `targets` is (batch, longest), or laid end to end.
inline Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                       const Tensor& target_lengths, const CTCLossFuncOptions& options = {}) {
    if (log_probs.dtype() != kFloat && log_probs.dtype() != kDouble)
        detail::fail("ctc_loss is not implemented for ", log_probs.dtype());
    Tensor batched = log_probs.dim() == 2 ? log_probs.unsqueeze(1) : log_probs;
    if (batched.dim() != 3 || !batched.numel() || targets.dim() < 1 || targets.dim() > 2)
        detail::fail("ctc_loss: sizes ", log_probs.sizes(), " and ", targets.sizes(),
                     " are not those of log_probs and targets");
    int64_t batch = batched.size(1), start = 0;
    auto steps = detail::whole_numbers("input_lengths", input_lengths),
         lengths = detail::whole_numbers("target_lengths", target_lengths);
    if (input_lengths.numel() != batch || target_lengths.numel() != batch)
        detail::fail("ctc_loss: there must be ", batch, " lengths of each kind");
    std::vector<Tensor> losses;
    for (int64_t at = 0; at < batch; start += lengths[at++]) {
        Tensor labels = targets.dim() == 2 ? targets[at].narrow(0, 0, lengths[at])
                                           : targets.narrow(0, start, lengths[at]);
        Tensor loss =
            -detail::alignments(batched.select(1, at).narrow(0, 0, steps[at]),
                                detail::whole_numbers("the targets", labels), options.blank());
        if (options.zero_infinity()) loss = where(loss == INFINITY, 0, loss);
        losses.push_back(options.reduction() == kMean ? loss / std::max<int64_t>(lengths[at], 1)
                                                      : loss);
    }
    if (targets.size(0) != (targets.dim() == 2 ? batch : start))
        detail::fail("ctc_loss: targets of sizes ", targets.sizes(),
                     " do not match target_lengths");
    return detail::reduced(log_probs.dim() == 2 ? losses[0] : stack(losses), options.reduction(),
                           log_probs.dtype());
}

}  // namespace nn::functional
}  // namespace rushlight

#undef RUSHLIGHT_OPTION
