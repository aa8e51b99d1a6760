"""Compare with the KNN accuracies in the Fashion-MNIST paper (Xiao, Rasul and Vollgraf, 2017)."""

from sklearn.preprocessing import StandardScaler

import nearkin
from benchmarks.data import fashion_mnist

PUBLISHED = {("euclidean", "uniform"): 0.849, ("manhattan", "distance"): 0.854}


def main() -> None:
    (X, y), (Q, truth) = fashion_mnist("train"), fashion_mnist("t10k")
    scaler = StandardScaler().fit(X)
    for (metric, weights), published in PUBLISHED.items():
        model = nearkin.KNeighborsClassifier(5, metric=metric, weights=weights).fit(scaler.transform(X), y)
        accuracy = model.score(scaler.transform(Q), truth)
        print(f"{metric}, {weights} votes: {accuracy:.4f}, {accuracy - published:+.4f} from {published}")


if __name__ == "__main__":
    main()
