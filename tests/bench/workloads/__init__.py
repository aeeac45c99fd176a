"""The workloads, by name. To add one, subclass base.Workload and list it here."""

from bench.workloads import classifiers, elementwise, inference, numerical, ordering, training

WORKLOADS = {
    workload.name: workload
    for workload in (
        classifiers.Dense,
        classifiers.Convolutional,
        training.Perceptron,
        training.Transformer,
        numerical.ConjugateGradients,
        numerical.KMeans,
        numerical.Neighbours,
        numerical.Product,
        ordering.TopK,
        elementwise.Erf,
        elementwise.Erfc,
        elementwise.Erfinv,
        elementwise.Softplus,
        inference.ResNet50,
        inference.MobileNetV2,
        inference.Bert,
        training.Convolutional,
        training.Recurrent,
        numerical.Cholesky,
        ordering.Kth,
        ordering.TopKUnique,
        ordering.MakeUnique,
        ordering.TopKWithUnique,
        elementwise.Copy,
        elementwise.Start,
    )
}
