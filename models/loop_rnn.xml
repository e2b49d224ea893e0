<?xml version="1.0"?>
<net name="loop_rnn" version="11">
	<layers>
		<layer id="0" name="frames" type="Parameter" version="opset1">
			<data shape="1,?,4" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="frames">
					<dim>1</dim>
					<dim>-1</dim>
					<dim>4</dim>
				</port>
			</output>
		</layer>
		<layer id="1" name="ShapeOf_48504" type="ShapeOf" version="opset3">
			<data output_type="i64" />
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>-1</dim>
					<dim>4</dim>
				</port>
			</input>
			<output>
				<port id="1" precision="I64">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="2" name="Constant_48505" type="Const" version="opset1">
			<data element_type="i64" shape="" offset="0" size="8" />
			<output>
				<port id="0" precision="I64" />
			</output>
		</layer>
		<layer id="3" name="Constant_48506" type="Const" version="opset1">
			<data element_type="i64" shape="" offset="8" size="8" />
			<output>
				<port id="0" precision="I64" />
			</output>
		</layer>
		<layer id="4" name="Gather_48507" type="Gather" version="opset8">
			<data batch_dims="0" />
			<input>
				<port id="0" precision="I64">
					<dim>3</dim>
				</port>
				<port id="1" precision="I64" />
				<port id="2" precision="I64" />
			</input>
			<output>
				<port id="3" precision="I64" />
			</output>
		</layer>
		<layer id="5" name="Constant_48509" type="Const" version="opset1">
			<data element_type="boolean" shape="" offset="16" size="1" />
			<output>
				<port id="0" precision="BOOL" />
			</output>
		</layer>
		<layer id="6" name="Constant_48512" type="Const" version="opset1">
			<data element_type="f32" shape="1, 1, 8" offset="20" size="32" />
			<output>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>1</dim>
					<dim>8</dim>
				</port>
			</output>
		</layer>
		<layer id="7" name="loop" type="Loop" version="opset5">
			<port_map>
				<input axis="1" external_port_id="2" internal_layer_id="0" start="0" end="-1" stride="1" part_size="1" />
				<input external_port_id="3" internal_layer_id="1" />
				<output axis="1" external_port_id="4" internal_layer_id="10" start="0" end="-1" stride="1" part_size="1" />
				<output external_port_id="5" internal_layer_id="10" />
				<output external_port_id="-1" internal_layer_id="9" purpose="execution_condition" />
			</port_map>
			<back_edges>
				<edge from-layer="10" to-layer="1" />
			</back_edges>
			<input>
				<port id="0" precision="I64" />
				<port id="1" precision="BOOL" />
				<port id="2" precision="FP32">
					<dim>1</dim>
					<dim>-1</dim>
					<dim>4</dim>
				</port>
				<port id="3" precision="FP32">
					<dim>1</dim>
					<dim>1</dim>
					<dim>8</dim>
				</port>
			</input>
			<output>
				<port id="4" precision="FP32" names="states">
					<dim>1</dim>
					<dim>-1</dim>
					<dim>8</dim>
				</port>
				<port id="5" precision="FP32" names="last_state">
					<dim>1</dim>
					<dim>1</dim>
					<dim>8</dim>
				</port>
			</output>
			<body>
				<layers>
					<layer id="0" name="Parameter_48489" type="Parameter" version="opset1">
						<data shape="1,1,4" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_48489">
								<dim>1</dim>
								<dim>1</dim>
								<dim>4</dim>
							</port>
						</output>
					</layer>
					<layer id="1" name="Parameter_48490" type="Parameter" version="opset1">
						<data shape="1,1,8" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_48490">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</output>
					</layer>
					<layer id="2" name="Concat_48493" type="Concat" version="opset1">
						<data axis="-1" />
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>4</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>12</dim>
							</port>
						</output>
					</layer>
					<layer id="3" name="cell.weight" type="Const" version="opset1">
						<data element_type="f32" shape="8, 12" offset="52" size="384" />
						<output>
							<port id="0" precision="FP32">
								<dim>8</dim>
								<dim>12</dim>
							</port>
						</output>
					</layer>
					<layer id="4" name="cell" type="MatMul" version="opset1">
						<data transpose_a="false" transpose_b="true" />
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>12</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>8</dim>
								<dim>12</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</output>
					</layer>
					<layer id="5" name="cell.bias" type="Const" version="opset1">
						<data element_type="f32" shape="1, 1, 8" offset="436" size="32" />
						<output>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</output>
					</layer>
					<layer id="6" name="cell/add" type="Add" version="opset1">
						<data auto_broadcast="numpy" />
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</output>
					</layer>
					<layer id="7" name="Tanh_48500" type="Tanh" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</input>
						<output>
							<port id="1" precision="FP32" names="Result_48502">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</output>
					</layer>
					<layer id="8" name="Constant_48492" type="Const" version="opset1">
						<data element_type="boolean" shape="" offset="16" size="1" />
						<output>
							<port id="0" precision="BOOL" names="Result_48501" />
						</output>
					</layer>
					<layer id="9" name="Result_48501" type="Result" version="opset1" output_names="Result_48501">
						<input>
							<port id="0" precision="BOOL" />
						</input>
					</layer>
					<layer id="10" name="Result_48502" type="Result" version="opset1" output_names="Result_48502">
						<input>
							<port id="0" precision="FP32">
								<dim>1</dim>
								<dim>1</dim>
								<dim>8</dim>
							</port>
						</input>
					</layer>
				</layers>
				<edges>
					<edge from-layer="0" from-port="0" to-layer="2" to-port="0" />
					<edge from-layer="1" from-port="0" to-layer="2" to-port="1" />
					<edge from-layer="2" from-port="2" to-layer="4" to-port="0" />
					<edge from-layer="3" from-port="0" to-layer="4" to-port="1" />
					<edge from-layer="4" from-port="2" to-layer="6" to-port="0" />
					<edge from-layer="5" from-port="0" to-layer="6" to-port="1" />
					<edge from-layer="6" from-port="2" to-layer="7" to-port="0" />
					<edge from-layer="7" from-port="1" to-layer="10" to-port="0" />
					<edge from-layer="8" from-port="0" to-layer="9" to-port="0" />
				</edges>
				<rt_info />
			</body>
		</layer>
		<layer id="8" name="Result_48513" type="Result" version="opset1" output_names="states">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>-1</dim>
					<dim>8</dim>
				</port>
			</input>
		</layer>
		<layer id="9" name="Result_48514" type="Result" version="opset1" output_names="last_state">
			<input>
				<port id="0" precision="FP32">
					<dim>1</dim>
					<dim>1</dim>
					<dim>8</dim>
				</port>
			</input>
		</layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="1" to-port="0" />
		<edge from-layer="0" from-port="0" to-layer="7" to-port="2" />
		<edge from-layer="1" from-port="1" to-layer="4" to-port="0" />
		<edge from-layer="2" from-port="0" to-layer="4" to-port="1" />
		<edge from-layer="3" from-port="0" to-layer="4" to-port="2" />
		<edge from-layer="4" from-port="3" to-layer="7" to-port="0" />
		<edge from-layer="5" from-port="0" to-layer="7" to-port="1" />
		<edge from-layer="6" from-port="0" to-layer="7" to-port="3" />
		<edge from-layer="7" from-port="4" to-layer="8" to-port="0" />
		<edge from-layer="7" from-port="5" to-layer="9" to-port="0" />
	</edges>
	<rt_info>
		<info name="OpenVINO Runtime" value="2026.5.1-23908-ab249a03430-releases/2026/5.1" />
	</rt_info>
</net>
