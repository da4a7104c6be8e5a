FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o klease ./cmd/klease
RUN mkdir -p /empty/tmp && chmod 1777 /empty/tmp

# The image has no shell and no libc. It has the usual certificate authorities, and /tmp to spill to.
FROM scratch
COPY --from=build /empty /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/klease /klease
USER 65532:65532
ENTRYPOINT ["/klease"]
