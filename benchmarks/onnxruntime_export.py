"""Export a PyTorch model and load it into ONNX Runtime."""

import onnxruntime
import torch


def exported(model, examples, dynamic_shapes=None):
    """Return a function from NumPy inputs to the model's one output."""
    program = torch.onnx.export(
        model.eval(), examples, dynamic_shapes=dynamic_shapes, verbose=False
    )
    options = onnxruntime.SessionOptions()
    # Left alone, it counts the host's cores, even those that this process may not use.
    options.intra_op_num_threads = torch.get_num_threads()
    runtime = onnxruntime.InferenceSession(
        program.model_proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [each.name for each in runtime.get_inputs()]
    return lambda *inputs: runtime.run(None, dict(zip(names, inputs, strict=True)))[0]
