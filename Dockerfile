# An image that holds only the binary, its licences and the public certificate authorities.
# docs/install.md says how to run it.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH
RUN go build -trimpath -ldflags='-s -w' -o /out/freshet ./cmd/freshet \
 && scripts/notices >/out/THIRD_PARTY_NOTICES \
 && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/freshet /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp
COPY --from=build /src/LICENSE /out/THIRD_PARTY_NOTICES /
USER 65532:65532
ENV PATH=/usr/local/bin FRESHET_DATA_DIR=/data
VOLUME /data
EXPOSE 5454 8454
ENTRYPOINT ["freshet"]
CMD ["serve"]
