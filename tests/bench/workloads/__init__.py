"""The workloads, by name. To add one, subclass base.Workload and list it here."""

from bench.workloads import classifiers, elementwise, inference, numerical, ordering, training

# The speed targets speak of these groups.
SIX = (
    training.Perceptron,
    training.Transformer,
    numerical.ConjugateGradients,
    numerical.KMeans,
    numerical.Neighbours,
    ordering.TopK,
)
TEN = (*SIX, elementwise.Erf, elementwise.Erfc, elementwise.Erfinv, elementwise.Softplus)
PRODUCTS = (numerical.Product, classifiers.Dense)

WORKLOADS = {
    workload.name: workload
    for workload in (
        *TEN,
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
        *PRODUCTS,
        classifiers.Convolutional,
        elementwise.Copy,
        elementwise.Start,
    )
}
