# From the repository's root: docker build -f deploy/Dockerfile -t bayesd .
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY daemon daemon
ARG EXTRAS=fast
RUN python -m venv --without-pip /opt/bayesd \
 && pip --python /opt/bayesd/bin/python install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM python:3.13-slim
COPY --from=build /opt/bayesd /opt/bayesd
ARG REVISION=unknown
ARG BRANCH=unknown
ENV PATH=/opt/bayesd/bin:$PATH BAYESD_LOG_FORMAT=json BAYESD_REVISION=$REVISION BAYESD_BRANCH=$BRANCH
# Compiled code is kept here, so that only the first start waits for it.
ENV NUMBA_CACHE_DIR=/var/tmp/numba
USER 65532:65532
EXPOSE 9464 8080
ENTRYPOINT ["bayesd"]
CMD ["run", "-c", "/etc/bayesd/config.yaml"]
